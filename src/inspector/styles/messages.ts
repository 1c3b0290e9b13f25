/** A transcript and what is in it. */
export const MESSAGES = `
.messages { container-type: inline-size; }
.message { display: grid; grid-template-columns: minmax(0, 1fr); gap: 0.25rem 1rem; padding: 0.6rem 0.75rem; border-top: 1px solid var(--rule); scroll-margin-top: 30vh; }
.message.user { background: var(--panel); }
.message:target { box-shadow: inset 3px 0 var(--good); }
.message:is(.rewound, .failed) { box-shadow: inset 3px 0 var(--warn); }
.message > header { display: flex; flex-wrap: wrap; gap: 0 0.6rem; align-items: baseline; align-content: start; color: var(--quiet); font-size: 0.75rem; }
.message > header strong { color: var(--ink); font-weight: 600; text-transform: capitalize; }
.message.summarized > header strong { color: var(--quiet); }
@container (min-width: 44rem) {
  .message { grid-template-columns: 12.5rem minmax(0, 1fr); }
  .message > header { padding-top: 0.1rem; }
}
.content, .folded { display: grid; grid-template-columns: minmax(0, 1fr); gap: 0.35rem; align-content: start; }
.content img { max-width: min(100%, 28rem); max-height: 20rem; border: 1px solid var(--rule); border-radius: 6px; }

summary { cursor: pointer; }
.fold > summary, .note { color: var(--quiet); font-size: 0.8125rem; }
.fold > summary { overflow: hidden; text-overflow: ellipsis; white-space: nowrap; }
.fold[open] > summary .preview { display: none; }
.label { margin-right: 0.25rem; color: var(--ink); font-weight: 500; }
.folded { margin: 0.3rem 0 0.2rem 0.25rem; padding-left: 0.75rem; border-left: 2px solid var(--rule); }
.long summary { width: fit-content; color: var(--good); font-size: 0.8125rem; }
.long:has(> details[open]) > pre { display: none; }

.summary { padding: 0.75rem 1rem; border-left: 3px solid var(--good); background: color-mix(in srgb, var(--good) 7%, transparent); }
.summary > .label { color: var(--good); }
.watermark { display: flex; gap: 0.75rem; align-items: center; padding: 0.6rem 0; font-size: 0.75rem; text-align: center; }
.watermark::before, .watermark::after { content: ""; flex: 1 0 1rem; border-top: 2px solid var(--good); }
.watermark.former::before, .watermark.former::after { border-top: 1px dashed var(--good); }
.watermark a:not(:hover) { text-decoration: none; }
.watermark + .message { border-top: 0; }
`;

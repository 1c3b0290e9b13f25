/** Facts, tables and charts. */
export const DATA = `
.facts { display: flex; flex-wrap: wrap; gap: 0.6rem 2.25rem; margin-bottom: 1.25rem; }
.facts dt, th { color: var(--quiet); font-size: 0.75rem; font-weight: 400; }
.badges { display: inline-flex; flex-wrap: wrap; gap: 0.25rem; }
.badge { padding: 0.05rem 0.45rem; border-radius: 1rem; background: color-mix(in srgb, var(--tone) 12%, transparent); color: var(--tone); font-size: 0.75rem; white-space: nowrap; }
.gauge { white-space: nowrap; }
.gauge .bar { margin-right: 0.3rem; }
.bar { width: 5.5rem; height: 0.4rem; border-radius: 1rem; background: var(--rule); vertical-align: middle; }
.bar rect { fill: var(--tone); }
.inline { display: flex; flex-wrap: wrap; gap: 0.25rem 1rem; }
.hits li { padding: 0.6rem 0; border-bottom: 1px solid var(--rule); }

table { width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: 0.45rem 0.6rem; border-bottom: 1px solid var(--rule); text-align: left; white-space: nowrap; }
thead td { border: 0; }
.number { text-align: right; }
/* A shadow at the edge says that there is more. A cover that scrolls with the table hides it at the end. */
.scrolls {
  overflow-x: auto;
  background:
    linear-gradient(var(--page), var(--page)) right / 1.5rem 100% no-repeat local,
    linear-gradient(to left, var(--rule), transparent) right / 1.5rem 100% no-repeat;
}
.conversations td:first-child { width: 50%; white-space: normal; }
.conversations td:first-child a { margin-right: 0.3rem; font-weight: 500; }
.conversations div.quiet { font-size: 0.75rem; }
tr.warn, tr.bad { background: color-mix(in srgb, var(--tone) 5%, transparent); box-shadow: inset 3px 0 var(--tone); }
@media (max-width: 48rem) {
  .conversations thead { display: none; }
  .conversations tr { display: flex; flex-wrap: wrap; gap: 0.15rem 1rem; align-items: center; padding: 0.6rem; border-bottom: 1px solid var(--rule); }
  .conversations td { padding: 0; border: 0; }
  .conversations td:first-child, .conversations td:last-child { width: 100%; }
}

.chart { padding: 0.75rem 1.25rem 2rem 1rem; border: 1px solid var(--rule); border-radius: 8px; }
.chart figcaption { display: flex; flex-wrap: wrap; gap: 0 1rem; align-items: baseline; margin-bottom: 1rem; }
.chart h2 { margin: 0 auto 0 0; }
.key { color: var(--quiet); font-size: 0.75rem; }
.key::before { content: ""; display: inline-block; width: 0.5rem; height: 0.5rem; margin-right: 0.4rem; border-radius: 50%; background: var(--tone); }
.key.threshold::before { width: 1rem; height: 0.25rem; border-top: 1px dashed var(--warn); border-radius: 0; }
.chart > svg { display: block; width: calc(100% - 2.5rem); height: 9rem; margin-left: 2.5rem; overflow: visible; }
.chart text { fill: var(--quiet); font-size: 0.7rem; }
.chart .grid { stroke: var(--rule); }
.chart line.threshold { stroke: var(--warn); stroke-dasharray: 5 4; }
.chart .area { fill: var(--good); opacity: 0.09; }
.chart .curve { fill: none; stroke: var(--good); stroke-width: 1.5; stroke-linejoin: round; vector-effect: non-scaling-stroke; }
.chart .reply circle { fill: var(--good); stroke: transparent; stroke-width: 12; }
.chart .reply:hover circle { stroke: var(--good); stroke-width: 5; }
.chart .mark { fill: var(--tone); }
.chart .mark line { stroke: var(--tone); opacity: 0.45; }
`;

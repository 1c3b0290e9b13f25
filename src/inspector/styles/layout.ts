/** The frame of a page, and the ways around it. */
export const LAYOUT = `
:root { --margin: max(1rem, 50% - 36rem); }
main { padding: 1.5rem var(--margin) 4rem; }
.skip { position: absolute; top: -4rem; left: 0.5rem; padding: 0.4rem 0.8rem; background: var(--page); }
.skip:focus { top: 0.5rem; }
.masthead { display: flex; flex-wrap: wrap; gap: 0 1rem; align-items: center; padding: 0.5rem var(--margin); border-bottom: 1px solid var(--rule); }
.crumb { margin-bottom: 0.25rem; }
.title { display: flex; flex-wrap: wrap; gap: 0.25rem 0.75rem; align-items: center; margin-bottom: 1rem; }

.toolbar { display: flex; flex-wrap: wrap; gap: 0.5rem; align-items: center; justify-content: space-between; margin-bottom: 0.75rem; }
.toolbar form { display: flex; flex: 0 1 22rem; gap: 0.5rem; }
.toolbar.range { justify-content: start; gap: 0.5rem 0.75rem; margin-bottom: 1.25rem; }
.tabs { display: flex; flex-wrap: wrap; gap: 0.125rem; }
.tabs a { padding: 0.3rem 0.6rem; border-radius: 6px; color: var(--quiet); }
.tabs a:hover { color: var(--ink); text-decoration: none; }
.tabs a[aria-current="true"] { background: var(--panel); color: var(--ink); box-shadow: inset 0 0 0 1px var(--rule); }
.pager { display: flex; gap: 0.5rem; align-items: center; margin: 0.75rem 0; }
.pager span { color: var(--quiet); }

.with-aside, .side-by-side { display: grid; grid-template-columns: minmax(0, 1fr); gap: 1.5rem 2.5rem; margin-top: 1.5rem; }
#messages { scroll-margin-top: 1rem; }
section > p.quiet { margin-bottom: 0.75rem; }
aside li { margin-bottom: 0.5rem; }
@media (min-width: 60rem) {
  .with-aside { grid-template-columns: minmax(0, 1fr) 16rem; }
  .with-aside aside { order: 1; padding-top: 0.3rem; }
  .side-by-side { grid-template-columns: minmax(0, 5fr) minmax(0, 7fr); }
}

.empty { padding: 3rem 1rem; border: 1px dashed var(--rule); border-radius: 8px; text-align: center; }
.empty p { max-width: 32rem; margin: 0.4rem auto 0; color: var(--quiet); }
.notice { display: grid; gap: 0.5rem; margin-bottom: 0.75rem; padding: 0.75rem 1rem; border-left: 3px solid var(--tone); background: color-mix(in srgb, var(--tone) 8%, transparent); }
`;

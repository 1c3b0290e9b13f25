/** Colours, type and controls. A tone's class only sets `--tone`; each part decides what to paint with it. */
export const BASE = `
:root {
  color-scheme: light dark;
  --page: #fcfcfb; --panel: #f2f4f4; --rule: #dde2e3; --ink: #1b2428; --quiet: #5a686e;
  --good: #0a6c7c; --warn: #915700; --bad: #b3261e;
  --sans: system-ui, sans-serif;
  --mono: ui-monospace, "SF Mono", Menlo, Consolas, monospace;
}
@media (prefers-color-scheme: dark) {
  :root {
    --page: #12181b; --panel: #1a2327; --rule: #2b373c; --ink: #dee6e8; --quiet: #94a4aa;
    --good: #62c4d4; --warn: #e5b05c; --bad: #f59088;
  }
}
.good { --tone: var(--good); }
.warn { --tone: var(--warn); }
.bad { --tone: var(--bad); }
.plain { --tone: var(--quiet); }

* { box-sizing: border-box; }
body { margin: 0; background: var(--page); color: var(--ink); font: 0.875rem/1.5 var(--sans); overflow-wrap: anywhere; }
h1, h2, p, pre, dl, dd, ol, ul, figure { margin: 0; padding: 0; }
ol, ul { list-style: none; }
h1 { font-size: 1.375rem; font-weight: 600; line-height: 1.25; }
h2 { margin: 1.5rem 0 0.5rem; font-size: inherit; font-weight: 600; }
h2:first-child { margin-top: 0; }
a { color: var(--good); text-decoration: none; text-underline-offset: 0.15em; }
a:hover, p a, h2 a { text-decoration: underline; }
:focus-visible { outline: 2px solid var(--good); outline-offset: 2px; border-radius: 3px; }
pre { white-space: pre-wrap; font: inherit; }
code, .code { font: 0.78rem/1.55 var(--mono); }
time { white-space: nowrap; }
.quiet { color: var(--quiet); }

input, button, .pager a {
  padding: 0.3rem 0.7rem; border: 1px solid var(--rule); border-radius: 6px;
  background: var(--page); color: inherit; font: inherit; white-space: nowrap;
}
input[type="search"] { flex: 1; min-width: 0; }
::placeholder { color: var(--quiet); }
button, .pager a { background: var(--panel); cursor: pointer; }
button:hover, .pager a:hover { border-color: var(--quiet); text-decoration: none; }
`;

import type { LinkParams } from "../links.ts";
import type { RowPage, Slice } from "../paging.ts";
import { html, type Html } from "./html.ts";

interface Tab {
  label: string;
  href: string;
  isCurrent: boolean;
}

type Link = (params: LinkParams) => string;

export function tabs(name: string, items: readonly Tab[]): Html {
  return html`<nav class="tabs" aria-label="${name}">
    ${items.map(({ label, href, isCurrent }) => html`<a href="${href}" aria-current="${String(isCurrent)}">${label}</a>`)}
  </nav>`;
}

/** Links by their labels. Those that lead nowhere are left out, and so is a pager with none. */
export function pager(links: Record<string, string | false>, position?: string): Html | null {
  const anchors = Object.entries(links).flatMap(([label, href]) =>
    href ? [html`<a href="${href}">${label}</a>`] : [],
  );
  if (anchors.length === 0) return null;
  return html`<nav class="pager" aria-label="Pages">
    ${anchors}${position && html`<span>${position}</span>`}
  </nav>`;
}

/** For a list that is read onward from a cursor, and so has no way back but to its start. */
export function cursorPager(cursor: string | undefined, next: string | null, link: Link): Html | null {
  return pager({
    "First page": cursor !== undefined && link({}),
    "Next page": next !== null && link({ cursor: next }),
  });
}

export function pagedRows({ earlier, later }: RowPage, link: Link, rows: Html): Html {
  return html`${earlier !== undefined && pager({ First: link({ after: 0 }), "↑ Earlier": link({ before: earlier }) })}
  ${rows} ${later !== undefined && pager({ "↓ Later": link({ after: later }), Last: link({}) })}`;
}

export function pagedSlice({ page, pages }: Slice<unknown>, link: Link, rows: Html): Html {
  const position = `Page ${page} of ${pages}`;
  return html`${page > 1 && pager({ First: link({}), "↑ Earlier": link({ page: page - 1 }) }, position)}
  ${rows}
  ${page < pages && pager({ "↓ Later": link({ page: page + 1 }), Last: link({ page: pages }) }, position)}`;
}

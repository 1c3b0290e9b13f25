import type { SearchHit, Store } from "../../index.ts";
import { linkTo, linkToMessage } from "../links.ts";
import { badge, when } from "../parts/facts.ts";
import { html, type Html } from "../parts/html.ts";
import { emptyState, layout } from "../parts/layout.ts";
import { cursorPager } from "../parts/navigation.ts";
import type { Query } from "../query.ts";

export async function searchPage(store: Store, query: Query): Promise<Html> {
  const [words, cursor] = [query.text("words"), query.text("cursor")];
  const { items, next } =
    words === undefined ? { items: [], next: null } : await store.search(words, { cursor });

  return layout(
    "Search",
    "Search",
    html`<header class="title"><h1>Search</h1></header>
      <form class="toolbar" action="./search" role="search">
        <input
          type="search"
          name="words"
          value="${words}"
          aria-label="Words"
          placeholder="Words in a message…"
        />
        <button>Search</button>
      </form>
      ${
        items.length > 0
          ? html`<ol class="hits">
              ${items.map(hit)}
            </ol>`
          : nothingFound(words)
      }
      ${cursorPager(cursor, next, (params) => linkTo("search", { words, ...params }))}`,
  );
}

function hit({ conversationId, seq, role, state, snippet, createdAt }: SearchHit): Html {
  return html`<li>
    <a href="${linkToMessage(conversationId, seq)}"><bdi>${conversationId}</bdi> #${seq}</a>
    <span class="quiet">${role} · ${when(createdAt)}</span> ${state === "summarized" && badge(state)}
    <p dir="auto">${snippet}</p>
  </li>`;
}

function nothingFound(words: string | undefined): Html {
  return words === undefined
    ? emptyState(
        "Search every message, live or summarized",
        "A search first brings the store's index up to date, so the first one in a large database is slow.",
      )
    : emptyState(
        "No message holds all of those words",
        "Only whole words match, and thinking is not searched.",
      );
}

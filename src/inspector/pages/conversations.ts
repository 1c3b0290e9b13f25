import type { ConversationInfo, ListOptions, Store } from "../../index.ts";
import { excerpt } from "../format.ts";
import { linkTo } from "../links.ts";
import { isFailing, outcomeBadge, sizeGauge, stateBadges, when } from "../parts/facts.ts";
import { html, type Html } from "../parts/html.ts";
import { emptyState, layout } from "../parts/layout.ts";
import { cursorPager, tabs } from "../parts/navigation.ts";
import type { Query } from "../query.ts";

const PER_PAGE = 50;

const LISTS = {
  newest: { label: "Newest", options: { order: "newest" } },
  id: { label: "By id", options: { order: "id" } },
  due: { label: "Due", options: { due: true } },
} satisfies Record<string, { label: string; options: ListOptions }>;

export async function conversationsPage(store: Store, query: Query): Promise<Html> {
  const list = query.oneOf("list", ["newest", "id", "due"]);
  const [prefix, cursor] = [query.text("prefix"), query.text("cursor")];
  const { items, next } = await store.list({
    ...LISTS[list].options,
    idPrefix: prefix,
    cursor,
    limit: PER_PAGE,
  });
  const choices = Object.entries(LISTS).map(([name, { label }]) => ({
    label,
    href: linkTo("", { list: name, prefix }),
    isCurrent: name === list,
  }));

  return layout(
    "Conversations",
    "Conversations",
    html`<header class="title"><h1>Conversations</h1></header>
      <div class="toolbar">
        ${tabs("Lists", choices)}
        <form action="./" role="search">
          <input type="hidden" name="list" value="${list}" />
          <input
            type="search"
            name="prefix"
            value="${prefix}"
            aria-label="Id starts with"
            placeholder="Id starts with…"
          />
          <button>Find</button>
        </form>
      </div>
      ${items.length > 0 ? table(items) : nothingListed(list === "due", prefix)}
      ${cursorPager(cursor, next, (params) => linkTo("", { list, prefix, ...params }))}`,
  );
}

function table(items: readonly ConversationInfo[]): Html {
  return html`<table class="conversations">
    <thead>
      <tr>
        <th>Conversation</th>
        <th>Context tokens</th>
        <th>Last activity</th>
        <th>Last compaction</th>
      </tr>
    </thead>
    <tbody>
      ${items.map(row)}
    </tbody>
  </table>`;
}

function row(info: ConversationInfo): Html {
  const { id, metadata, updatedAt, lastCompaction: last } = info;
  const tone = isFailing(info) ? "bad" : info.due || info.backoffUntil ? "warn" : "";
  const described = Object.entries(metadata).map(
    ([key, value]) => `${key}: ${typeof value === "string" ? value : JSON.stringify(value)}`,
  );
  return html`<tr class="${tone}">
    <td>
      <a href="${linkTo("conversation", { id })}"><bdi>${id}</bdi></a> ${stateBadges(info)}
      <div class="quiet">${excerpt(described.join(" · "), 100)}</div>
    </td>
    <td>${sizeGauge(info)}</td>
    <td>${updatedAt && when(updatedAt)}</td>
    <td>
      ${last ? html`${outcomeBadge(last.status)} ${when(last.at)}` : html`<span class="quiet">never compacted</span>`}
    </td>
  </tr>`;
}

function nothingListed(onlyDue: boolean, prefix: string | undefined): Html {
  if (prefix !== undefined) {
    const search = html`<a href="${linkTo("search", { words: prefix })}">search the messages</a>`;
    return emptyState(
      `No ${onlyDue ? "due " : ""}conversation's id starts with that`,
      html`Case matters. You can also ${search}.`,
    );
  }
  return onlyDue
    ? emptyState("Nothing is due", "A conversation is listed here while it waits for a sweep to compact it.")
    : emptyState(
        "No conversations yet",
        html`The first <code>send()</code> or <code>append()</code> creates one.`,
      );
}

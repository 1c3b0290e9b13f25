import type { Store, UsageRow } from "../../index.ts";
import { brief, counted, DAY_MS, full, isoDay } from "../format.ts";
import { linkTo } from "../links.ts";
import { facts } from "../parts/facts.ts";
import { html, type Html } from "../parts/html.ts";
import { emptyState, layout, scrollingTable } from "../parts/layout.ts";
import { pager } from "../parts/navigation.ts";
import { refuse, type Query } from "../query.ts";

const DEFAULT_DAYS = 7;
const MAX_DAYS = 92;
const COUNTS = ["inputTokens", "cacheReadTokens", "cacheWriteTokens", "outputTokens"] as const;

export async function usagePage(store: Store, query: Query): Promise<Html> {
  const today = new Date(isoDay(new Date()));
  const last = query.day("to") ?? today;
  const first = query.day("from") ?? addDays(last, 1 - DEFAULT_DAYS);
  const days = (last.getTime() - first.getTime()) / DAY_MS + 1;
  if (days < 1 || days > MAX_DAYS) refuse("from", `must start a range of 1 to ${MAX_DAYS} days`);

  const rows = await store.usage({ by: ["day", "model", "kind"], from: first, to: addDays(last, 1) });
  const shifted = (by: number): string =>
    linkTo("usage", { from: isoDay(addDays(first, by)), to: isoDay(addDays(last, by)) });

  return layout(
    "Usage",
    "Usage",
    html`<header class="title"><h1>Usage</h1></header>
      <form class="toolbar range" action="./usage">
        <label>From <input type="date" name="from" value="${isoDay(first)}" /></label>
        <label>To <input type="date" name="to" value="${isoDay(last)}" /></label>
        <button>Show</button><span class="quiet">Days are in UTC.</span>
      </form>
      ${rows.length > 0 ? html`${totals(rows)}${table(rows)}` : emptyState("No calls on these days", "Turns, summaries and replies that are appended with their usage are counted here.")}
      ${pager({ "← Earlier": shifted(-days), "Later →": last < today && shifted(days) })}`,
  );
}

function totals(rows: readonly UsageRow[]): Html {
  const [turns, compactions] = byKind(rows);
  const describe = (part: readonly UsageRow[]): string =>
    `${brief(sum(part, ...COUNTS))} tokens in ${counted(sum(part, "calls"), "call")}`;
  const share = sum(compactions, ...COUNTS) / Math.max(1, sum(rows, ...COUNTS));
  return facts({
    Turns: describe(turns),
    Compactions: describe(compactions),
    "Compactions' share of tokens": `${(100 * share).toFixed(1)}%`,
  });
}

function table(rows: readonly UsageRow[]): Html {
  const groups = byDayAndModel(rows);
  const largest = groups.reduce((most, group) => Math.max(most, sum(group, ...COUNTS)), 1);
  const columns = ["Calls", "Input", "Cache read", "Cache write", "Output"].map(
    (label) => html`<th class="number">${label}</th>`,
  );
  return scrollingTable(
    "Usage by day and model",
    html`<thead>
        <tr>
          <td colspan="3"></td>
          <th colspan="5"><span class="key good">Turns</span></th>
          <th colspan="5"><span class="key warn">Compactions</span></th>
        </tr>
        <tr>
          <th>Day</th>
          <th>Model</th>
          <th>Tokens</th>
          ${columns}${columns}
        </tr>
      </thead>
      <tbody>
        ${groups.map((group) => row(group, largest))}
      </tbody>`,
  );
}

function row(group: readonly UsageRow[], largest: number): Html {
  const [turns, compactions] = byKind(group);
  const width = (part: readonly UsageRow[]): string =>
    `${((100 * sum(part, ...COUNTS)) / largest).toFixed(1)}%`;
  const cells = (part: readonly UsageRow[]): Html[] =>
    (["calls", ...COUNTS] as const).map((field) => {
      const value = sum(part, field);
      return html`<td class="number ${value === 0 ? "quiet" : ""}" title="${full(value)}">
        ${brief(value)}
      </td>`;
    });
  return html`<tr>
    <td>${group[0]?.day}</td>
    <td>${group[0]?.model}</td>
    <td>
      <svg class="bar" role="img" aria-label="${full(sum(group, ...COUNTS))} tokens">
        <rect class="good" width="${width(turns)}" height="100%" />
        <rect class="warn" x="${width(turns)}" width="${width(compactions)}" height="100%" />
      </svg>
    </td>
    ${cells(turns)}${cells(compactions)}
  </tr>`;
}

/** The newest day first. */
function byDayAndModel(rows: readonly UsageRow[]): UsageRow[][] {
  const groups = new Map<string, UsageRow[]>();
  for (const each of rows.toReversed()) {
    const key = `${each.day} ${each.model}`;
    groups.set(key, [...(groups.get(key) ?? []), each]);
  }
  return [...groups.values()];
}

function byKind(rows: readonly UsageRow[]): [turns: UsageRow[], compactions: UsageRow[]] {
  return [rows.filter(({ kind }) => kind === "turn"), rows.filter(({ kind }) => kind === "compaction")];
}

function sum(rows: readonly UsageRow[], ...fields: ("calls" | (typeof COUNTS)[number])[]): number {
  return rows.flatMap((each) => fields.map((field) => each[field])).reduce((a, b) => a + b, 0);
}

function addDays(date: Date, days: number): Date {
  return new Date(date.getTime() + days * DAY_MS);
}

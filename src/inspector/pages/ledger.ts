import { TidemarkError, type Compaction, type Store } from "../../index.ts";
import { excerpt, full } from "../format.ts";
import { linkTo, linkToCompaction } from "../links.ts";
import { outcomeBadge, when } from "../parts/facts.ts";
import { html, type Html } from "../parts/html.ts";
import { emptyState, headingWithin, layout, scrollingTable } from "../parts/layout.ts";
import { pager } from "../parts/navigation.ts";
import type { Query } from "../query.ts";

const PER_PAGE = 50;

export async function ledgerPage(store: Store, query: Query): Promise<Html> {
  const [id, before] = [query.required("id"), query.whole("before")];
  const found = await store.conversation(id).compactions({ order: "desc", before, limit: PER_PAGE + 1 });
  if (found.length === 0 && !(await store.conversation(id).status()).exists) {
    throw new TidemarkError("not_found", "There is no such conversation.");
  }
  const entries = found.slice(0, PER_PAGE);

  return layout(
    `Compactions of ${id}`,
    "Conversations",
    html`${headingWithin(id, "Compactions")}
    ${entries.length > 0 ? table(entries) : emptyState("No compactions", "Every attempt is listed here, whether or not it gave a summary.")}
    ${pager({
      Newest: before !== undefined && linkTo("compactions", { id }),
      Older: found.length > PER_PAGE && linkTo("compactions", { id, before: entries.at(-1)?.attempt }),
    })}`,
  );
}

function table(entries: readonly Compaction[]): Html {
  return scrollingTable(
    "Compactions",
    html`<thead>
        <tr>
          <th>Attempt</th>
          <th>Outcome</th>
          <th>Trigger</th>
          <th class="number">Watermark</th>
          <th class="number">Tokens before</th>
          <th class="number">After</th>
          <th>Started</th>
          <th>Summary or error</th>
        </tr>
      </thead>
      <tbody>
        ${entries.map(row)}
      </tbody>`,
  );
}

function row(entry: Compaction): Html {
  return html`<tr>
    <td><a href="${linkToCompaction(entry)}">Compaction ${entry.attempt}</a></td>
    <td>${outcomeBadge(entry.status)}</td>
    <td>${entry.trigger}</td>
    <td class="number">#${entry.watermark}</td>
    <td class="number">${full(entry.tokensBefore)}</td>
    <td class="number">${entry.tokensAfter !== null && full(entry.tokensAfter)}</td>
    <td>${when(entry.createdAt)}</td>
    <td class="quiet">${excerpt(entry.error ?? entry.summary ?? "", 50)}</td>
  </tr>`;
}

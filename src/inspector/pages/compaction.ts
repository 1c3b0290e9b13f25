import { TidemarkError, type Compaction, type Store } from "../../index.ts";
import { full } from "../format.ts";
import { linkToCompaction, linkToMessage } from "../links.ts";
import { readRows } from "../paging.ts";
import { droppedMedia } from "../parts/dropped-media.ts";
import { facts, outcomeBadge, toneOf, when } from "../parts/facts.ts";
import { html, type Html } from "../parts/html.ts";
import { emptyState, headingWithin, layout } from "../parts/layout.ts";
import { transcriptRows } from "../parts/messages.ts";
import { pagedRows } from "../parts/navigation.ts";
import { wholeText } from "../parts/text.ts";
import type { Query } from "../query.ts";

const CONSEQUENCES: Record<Compaction["status"], string | null> = {
  applied: null,
  running: "The summary has been asked for, and has not arrived.",
  no_summary: "The call was billed, but gave no summary. The history was left whole.",
  failed: "The call failed. The history was left whole.",
  stale: "The attempt was overtaken, and changed nothing.",
  undone: "This summary was applied and then undone, which put its rows back.",
};

export async function compactionPage(store: Store, query: Query): Promise<Html> {
  const chat = store.conversation(query.required("id"));
  const [entry] = await chat.compactions({ id: query.required("compaction") });
  if (!entry) throw new TidemarkError("not_found", "That conversation has no such compaction.");

  const [previous] = entry.previousId === null ? [] : await chat.compactions({ id: entry.previousId });
  const page = await readRows((options) => chat.transcript(options), query, {
    after: previous?.watermark,
    before: entry.watermark + 1,
  });
  const rows =
    page.entries.length > 0
      ? pagedRows(page, (params) => linkToCompaction(entry, params), transcriptRows(chat.id, page.entries))
      : emptyState("No rows here", "They have been pruned or set aside, or it covered no new ones.");
  const title = `Compaction ${entry.attempt}`;

  return layout(
    `${title} of ${chat.id}`,
    "Conversations",
    html`${headingWithin(chat.id, title, outcomeBadge(entry.status))} ${overview(entry)}
      <div class="side-by-side">
        <section>${droppedMedia(chat.id, entry.droppedMedia)} ${outcome(entry)}</section>
        <section>
          <h2>${entry.summary === null ? "Rows that it was to replace" : "Rows that it replaced"}</h2>
          ${previous && previous.watermark > 0 && builtOn(previous)} ${rows}
        </section>
      </div>`,
  );
}

function builtOn(previous: Compaction): Html {
  const link = html`<a href="${linkToCompaction(previous)}">compaction ${previous.attempt}</a>`;
  return html`<p class="quiet">
    They follow the summary of ${link}, which was sent with them in place of #1 to #${previous.watermark}.
  </p>`;
}

function overview(entry: Compaction): Html {
  const { conversationId, watermark, tokensBefore, tokensAfter, createdAt, finishedAt } = entry;
  return facts({
    "Tokens before": full(tokensBefore),
    "After, estimated": tokensAfter === null ? null : full(tokensAfter),
    Watermark: html`<a href="${linkToMessage(conversationId, watermark)}">#${watermark}</a>`,
    Trigger: entry.trigger,
    Started: when(createdAt),
    Took: finishedAt && `${((finishedAt.getTime() - createdAt.getTime()) / 1000).toFixed(1)} s`,
  });
}

function outcome({ status, summary, error }: Compaction): Html {
  const consequence = CONSEQUENCES[status];
  return html`<h2>${summary === null ? "Why there is no summary" : "Summary"}</h2>
    ${
      consequence &&
      html`<div class="notice ${toneOf(status)}">
        <p>${consequence}</p>
        ${error && wholeText(error, "code")}
      </div>`
    }
    ${summary !== null && html`<div class="summary">${wholeText(summary)}</div>`}`;
}

import type { Explanation, Store } from "../../index.ts";
import { counted, full } from "../format.ts";
import { linkTo, linkToCompaction, linkToMessage } from "../links.ts";
import { readRows } from "../paging.ts";
import { droppedMedia } from "../parts/dropped-media.ts";
import { facts } from "../parts/facts.ts";
import { html, type Html } from "../parts/html.ts";
import { emptyState, headingWithin, layout } from "../parts/layout.ts";
import { transcriptRows } from "../parts/messages.ts";
import { pagedRows } from "../parts/navigation.ts";
import { foldedText, jsonFold } from "../parts/text.ts";
import { refuse, type Query } from "../query.ts";

export async function replyPage(store: Store, query: Query): Promise<Html> {
  const [id, seq] = [query.required("id"), query.whole("seq") ?? refuse("seq", "is missing")];
  const chat = store.conversation(id);
  const explanation = await chat.explain(seq, { limit: 0 });
  const page = await readRows(async (options) => (await chat.explain(seq, options)).messages, query, {});
  const rows =
    page.entries.length > 0
      ? pagedRows(page, (params) => linkTo("reply", { id, seq, ...params }), transcriptRows(id, page.entries))
      : emptyState("No rows", "The summary covered them all, or they have since been pruned.");
  const title = `What the model saw for #${seq}`;

  return layout(
    `${title} of ${id}`,
    "Conversations",
    html`${headingWithin(id, title)} ${overview(id, explanation)}
      <div class="side-by-side">
        <section>
          <h2>The reply</h2>
          ${transcriptRows(id, [explanation.reply])} ${settings(explanation)} ${restated(id, explanation)}
          ${droppedMedia(id, explanation.droppedMedia)}
        </section>
        <section>
          ${summary(explanation)}
          <h2>Read verbatim</h2>
          ${rows}
        </section>
      </div>`,
  );
}

function overview(id: string, { reply, compaction, params, thinkingFloor }: Explanation): Html {
  return facts({
    Reply: html`<a href="${linkToMessage(id, reply.seq)}">#${reply.seq}</a>`,
    "Context tokens": reply.contextTokens === null ? null : full(reply.contextTokens),
    Summarized: compaction ? `through #${compaction.watermark}` : "nothing",
    Verbatim: `after #${compaction?.watermark ?? 0}`,
    "Thinking left out": thinkingFloor > 0 ? `through #${thinkingFloor}` : null,
    Model: params?.model ?? null,
  });
}

function summary({ compaction }: Explanation): Html | null {
  if (!compaction) return null;
  return html`<h2>
      Summary, from <a href="${linkToCompaction(compaction)}">compaction ${compaction.attempt}</a>
    </h2>
    <div class="summary">${foldedText(compaction.summary ?? "")}</div>`;
}

function settings({ params }: Explanation): Html {
  if (!params) {
    return html`<h2>Settings</h2>
      <p class="quiet">None were recorded with this reply.</p>`;
  }
  const { system, tools, ...others } = params;
  return html`<h2>Settings</h2>
    <div class="content">
      ${typeof system === "string" ? foldedText(system) : system && jsonFold("System", system)}
      ${tools && jsonFold(counted(tools.length, "tool"), tools)} ${jsonFold("Params", others)}
    </div>`;
}

function restated(id: string, { restated: seqs }: Explanation): Html | null {
  if (seqs.length === 0) return null;
  return html`<h2>Pins and instructions that were restated</h2>
    <ul class="inline">
      ${seqs.map((seq) => html`<li><a href="${linkToMessage(id, seq)}">#${seq}</a></li>`)}
    </ul>`;
}

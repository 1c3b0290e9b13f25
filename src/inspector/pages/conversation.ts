import { TidemarkError, type Compaction, type Conversation, type Status, type Store } from "../../index.ts";
import { brief, full } from "../format.ts";
import { linkTo, linkToCompaction, linkToMessage, type LinkParams } from "../links.ts";
import { readRows, slice } from "../paging.ts";
import { contextChart } from "../parts/chart.ts";
import { facts, outcomeBadge, sizeGauge, stateBadges, when } from "../parts/facts.ts";
import { html, type Html } from "../parts/html.ts";
import { emptyState, layout } from "../parts/layout.ts";
import { sentMessages, transcriptRows } from "../parts/messages.ts";
import { pagedRows, pagedSlice, tabs } from "../parts/navigation.ts";
import { foldedText, prettyJson } from "../parts/text.ts";
import type { Query } from "../query.ts";

const MARKED_COMPACTIONS = 50;
const LISTED_COMPACTIONS = 6;

const VIEWS = { said: "What people said", model: "What the model sees", all: "With set-aside rows" };
const NO_CHART = html`<p class="quiet">A chart appears once replies are stored with their usage.</p>`;

export async function conversationPage(store: Store, query: Query): Promise<Html> {
  const chat = store.conversation(query.required("id"));
  const view = query.oneOf("view", ["said", "model", "all"]);
  const [status, points, ledger] = await Promise.all([
    chat.status(),
    chat.timeline(),
    chat.compactions({ order: "desc", limit: MARKED_COMPACTIONS }),
  ]);
  if (!status.exists) throw new TidemarkError("not_found", "No conversation has that id.");

  const link = (params: LinkParams): string =>
    `${linkTo("conversation", { id: chat.id, view, ...params })}#messages`;
  const choices = Object.entries(VIEWS).map(([name, label]) => ({
    label,
    href: link({ view: name }),
    isCurrent: name === view,
  }));
  const messages = await (view === "model"
    ? modelView(chat, query, link)
    : transcriptView(chat, query, link, { ledger, withSetAside: view === "all" }));

  return layout(
    chat.id,
    "Conversations",
    html`<header class="title">
        <h1><bdi>${chat.id}</bdi></h1>
        ${stateBadges(status)}
      </header>
      ${overview(status)} ${points.length > 0 ? contextChart(status, points, ledger) : NO_CHART}
      <div class="with-aside">
        <aside>${recentCompactions(status, ledger)} ${metadata(status)}</aside>
        <section id="messages" aria-label="Messages">
          <div class="toolbar">${tabs("Views", choices)}</div>
          ${messages}
        </section>
      </div>`,
  );
}

async function transcriptView(
  chat: Conversation,
  query: Query,
  link: (params: LinkParams) => string,
  { ledger, withSetAside }: { ledger: readonly Compaction[]; withSetAside: boolean },
): Promise<Html> {
  const page = await readRows((options) => chat.transcript(options), query, {
    include: withSetAside ? ["rewound", "failed"] : [],
  });
  if (page.entries.length === 0) {
    return emptyState("No messages here", "None were written, or they have been set aside or pruned.");
  }
  const applied = ledger.filter(({ status }) => status === "applied");
  return pagedRows(page, link, transcriptRows(chat.id, page.entries, applied));
}

async function modelView(
  chat: Conversation,
  query: Query,
  link: (params: LinkParams) => string,
): Promise<Html> {
  const page = slice(await chat.messages(), query);
  if (page.items.length === 0) {
    return emptyState("No messages here", "The next request would have no history.");
  }
  return pagedSlice(page, link, sentMessages(page.items, page.offset));
}

function overview(status: Status): Html {
  const { id, watermark, pendingCalls, backoffUntil, updatedAt } = status;
  return facts({
    "Context tokens": sizeGauge(status),
    Watermark: watermark > 0 ? html`<a href="${linkToMessage(id, watermark)}">#${watermark}</a>` : "none",
    "Live messages": full(status.liveMessages),
    "Pending tool calls": pendingCalls > 0 ? full(pendingCalls) : null,
    "Back-off ends": backoffUntil && when(backoffUntil),
    Model: status.model,
    Account: status.account,
    User: status.user,
    "Last activity": updatedAt && when(updatedAt),
  });
}

function recentCompactions({ id }: Status, ledger: readonly Compaction[]): Html {
  if (ledger.length === 0) {
    return html`<h2>Compactions</h2>
      <p class="quiet">None yet.</p>`;
  }
  const items = ledger.slice(0, LISTED_COMPACTIONS).map((entry) => {
    const { attempt, status, tokensBefore, tokensAfter, createdAt } = entry;
    return html`<li>
      <a href="${linkToCompaction(entry)}">Compaction ${attempt}</a> ${outcomeBadge(status)}
      <div class="quiet">
        ${brief(tokensBefore)} ${tokensAfter !== null && `→ ${brief(tokensAfter)}`} tokens ·
        ${when(createdAt)}
      </div>
    </li>`;
  });
  return html`<h2>Compactions</h2>
    <ol>
      ${items}
    </ol>
    <p>
      <a href="${linkTo("compactions", { id })}">All attempts</a>
      ${ledger.length === MARKED_COMPACTIONS && html`<span class="quiet">This page marks the newest ${MARKED_COMPACTIONS}.</span>`}
    </p>`;
}

function metadata({ metadata: fields }: Status): Html | null {
  return Object.keys(fields).length > 0
    ? html`<h2>Metadata</h2>
        ${foldedText(prettyJson(fields), "code")}`
    : null;
}

import { TidemarkError } from "../errors.ts";
import { indexTerms, queryTerms, snippetIfMatches, TOO_MANY_TERMS, wordsOf } from "./rules/words.ts";
import { plainText } from "./rules/plain-text.ts";
import { parseFlags, parseMessage } from "../conversation/codec.ts";
import type { Committer } from "../conversation/committer.ts";
import {
  scanConversations,
  selectConversation,
  type ConversationFilter,
  type MetadataFilter,
  type OwnerFilter,
} from "../storage/queries/conversations.ts";
import { selectCandidates } from "../storage/queries/search.ts";
import { selectRows } from "../storage/queries/transcript.ts";
import type { ConversationRecord, Role } from "../storage/records.ts";
import { badCursor, type Page } from "../reports/list.ts";

export interface SearchOptions extends OwnerFilter {
  /** Only in this conversation. */
  conversation?: string | undefined;
  metadata?: MetadataFilter | undefined;
  /** Default 20. */
  limit?: number | undefined;
  cursor?: string | undefined;
}

export interface SearchHit {
  conversationId: string;
  seq: number;
  role: Role;
  state: "live" | "summarized";
  snippet: string;
  createdAt: Date;
}

const ROWS_PER_STEP = 100;
/** Steps of different conversations share a flush to disk. */
const STEPS_AT_ONCE = 32;
const MAX_TERMS = 200;

export async function search(
  committer: Committer,
  text: string,
  options: SearchOptions,
): Promise<Page<SearchHit>> {
  const { conversation: id, limit = 20, cursor, ...rest } = options;
  if (cursor !== undefined && !/^\d{1,15}$/.test(cursor)) throw badCursor();
  const filter = { ...rest, id };
  const words = wordsOf(text);
  const terms = queryTerms(words);
  if (terms.length > MAX_TERMS) {
    throw new TidemarkError("limit_exceeded", `A search has at most ${MAX_TERMS} words. Use fewer.`);
  }
  if (terms.length === 0) return { items: [], next: null };
  await catchUp(committer, filter);

  const items: SearchHit[] = [];
  let before = Number(cursor ?? Number.MAX_SAFE_INTEGER);
  for (;;) {
    const candidates = await selectCandidates(
      committer.db,
      { all: terms, or: TOO_MANY_TERMS },
      filter,
      before,
      limit + 1,
    );
    for (const candidate of candidates) {
      const { conversationId, seq, role, reason, createdAt } = candidate;
      const snippet = snippetIfMatches(plainText(parseMessage(candidate)), words);
      if (snippet !== undefined) {
        if (items.length === limit) return { items, next: String(before) };
        items.push({
          conversationId,
          seq,
          role,
          state: reason ?? "live",
          snippet,
          createdAt: new Date(createdAt),
        });
      }
      before = candidate.position;
    }
    if (candidates.length <= limit) return { items, next: null };
  }
}

/** Indexing at append would triple its cost, so each search first indexes what has been written since the last. */
async function catchUp(committer: Committer, filter: ConversationFilter): Promise<void> {
  const { db } = committer;
  if (filter.id !== undefined) return index(committer, await selectConversation(db, filter.id));
  let batch: ConversationRecord[] = [];
  const flush = (): Promise<unknown> =>
    Promise.all(batch.map((conversation) => index(committer, conversation)));
  for await (const conversation of scanConversations(db, filter, "unindexed")) {
    if (batch.push(conversation) < STEPS_AT_ONCE) continue;
    await flush();
    batch = [];
  }
  await flush();
}

async function index(committer: Committer, first: ConversationRecord | undefined): Promise<void> {
  const { db } = committer;
  for (
    let conversation = first;
    conversation && conversation.indexedSeq < Math.min(conversation.lastSeq, first!.lastSeq);
  ) {
    // Rows that were set aside are indexed too, as some of them come back.
    const query = {
      after: conversation.indexedSeq,
      before: conversation.lastSeq + 1,
      include: ["rewound" as const],
      limit: ROWS_PER_STEP,
    };
    const records = await selectRows(db, conversation.id, query);
    const entries = records
      .filter((record) => !parseFlags(record.flags).restates)
      .map((record) => ({ seq: record.seq, terms: indexTerms(plainText(parseMessage(record))).join(" ") }));
    const indexedSeq = records.length < ROWS_PER_STEP ? conversation.lastSeq : records.at(-1)!.seq;
    const changes = { indexedSeq, unindexed: indexedSeq < conversation.lastSeq ? 1 : 0 };
    conversation =
      (await committer.commitRowOnly(conversation, changes, [{ kind: "index", entries }])) ??
      (await selectConversation(db, conversation.id));
  }
}

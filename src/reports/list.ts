import { TidemarkError } from "../errors.ts";
import { parseState } from "../conversation/codec.ts";
import type { Committer } from "../conversation/committer.ts";
import {
  scanConversations,
  selectConversations,
  type ConversationCursor,
  type MetadataFilter,
} from "../storage/queries/conversations.ts";
import type { ConversationRecord } from "../storage/records.ts";
import { toInfo, type ConversationInfo } from "./status.ts";

export interface ListOptions {
  metadata?: MetadataFilter | undefined;
  account?: string | undefined;
  idPrefix?: string | undefined;
  /** Only those that a sweep would take, now or once their back-off ends; the longest due first. */
  due?: boolean | undefined;
  /** Only those whose turn lost its process, and can be resumed. */
  interrupted?: boolean | undefined;
  /** By `"id"` (default), or the `"newest"` created first. */
  order?: "id" | "newest" | undefined;
  /** Default 100. */
  limit?: number | undefined;
  /** The `next` of the page before. */
  cursor?: string | undefined;
}

export interface Page<Item> {
  items: Item[];
  /** The cursor for the next page; null on the last. */
  next: string | null;
}

export const DEFAULT_PAGE_SIZE = 100;

export async function list(committer: Committer, options: ListOptions): Promise<Page<ConversationInfo>> {
  const { db } = committer;
  const { due, order: wanted = "id", limit = DEFAULT_PAGE_SIZE, cursor, interrupted, ...given } = options;
  const filter = { ...given, interruptedAt: interrupted ? db.now() : undefined };
  const order = due ? "due" : wanted;
  const after = cursor === undefined ? undefined : parseCursor(cursor);
  // These have no index and may pass over most of the table, which is then read in steps.
  const matches =
    (filter.metadata ?? filter.account) === undefined
      ? await selectConversations(db, filter, { order, after, limit: limit + 1 })
      : scanConversations(db, filter, order, after);

  const items: ConversationInfo[] = [];
  let last: ConversationRecord | undefined;
  for await (const conversation of matches) {
    if (items.length === limit) return { items, next: toCursor(last!) };
    const settings =
      conversation.settingsHash === null ? undefined : await committer.settings(conversation.settingsHash);
    items.push(
      toInfo(
        { id: conversation.id, conversation, state: parseState(conversation.state), settings },
        db.now(),
      ),
    );
    last = conversation;
  }
  return { items, next: null };
}

export function badCursor(): TidemarkError {
  return new TidemarkError(
    "invalid_option",
    "`cursor` is not one of ours. Pass the `next` of the page before.",
  );
}

function toCursor({ createdAt, dueAt, id }: ConversationCursor): string {
  return Buffer.from(`${createdAt} ${dueAt ?? 0} ${id}`).toString("base64url");
}

function parseCursor(cursor: string): ConversationCursor {
  const [, createdAt, dueAt, id] =
    /^(\d{1,14}) (\d{1,14}) ([^\0]+)$/.exec(Buffer.from(cursor, "base64url").toString()) ?? [];
  if (id === undefined) throw badCursor();
  return { createdAt: Number(createdAt), dueAt: Number(dueAt), id };
}

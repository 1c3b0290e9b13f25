import { TidemarkError } from "../errors.ts";
import { parseState } from "../conversation/codec.ts";
import type { Committer } from "../conversation/committer.ts";
import {
  scanConversations,
  selectConversations,
  type ConversationCursor,
  type MetadataFilter,
  type OwnerFilter,
} from "../storage/queries/conversations.ts";
import type { ConversationRecord } from "../storage/records.ts";
import { toInfo, type ConversationInfo } from "./status.ts";
import { readPreview } from "./preview.ts";

export interface ListOptions extends OwnerFilter {
  metadata?: MetadataFilter | undefined;
  idPrefix?: string | undefined;
  /** Only those that a sweep would take, now or once their back-off ends; the longest due first. */
  due?: boolean | undefined;
  /** Only those whose turn lost its process, and can be resumed. */
  interrupted?: boolean | undefined;
  /** Only those whose last compaction failed, or gave no summary. */
  failing?: boolean | undefined;
  /** By `"id"` (default), the `"newest"` created first, or the last `"updated"` with a message first. */
  order?: "id" | "newest" | "updated" | undefined;
  /** Adds the start of each one's last text. */
  preview?: boolean | undefined;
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
  const {
    due,
    order: wanted = "id",
    limit = DEFAULT_PAGE_SIZE,
    cursor,
    interrupted,
    preview,
    ...given
  } = options;
  const filter = { ...given, interruptedAt: interrupted ? db.now() : undefined };
  const order = due ? "due" : wanted;
  const after = cursor === undefined ? undefined : parseCursor(cursor);
  // These have no index and may pass over most of the table, which is then read in steps, along the order's own.
  const isScan = (filter.metadata !== undefined || filter.failing) && order !== "updated";
  const matches = isScan
    ? scanConversations(db, filter, order, after)
    : await selectConversations(db, filter, { order, after, limit: limit + 1 });

  const items: ConversationInfo[] = [];
  let last: ConversationRecord | undefined;
  for await (const conversation of matches) {
    if (items.length === limit) return { items, next: toCursor(last!, order) };
    const settings =
      conversation.settingsHash === null ? undefined : await committer.settings(conversation.settingsHash);
    items.push(
      toInfo(
        { id: conversation.id, conversation, state: parseState(conversation.state), settings },
        db.now(),
      ),
    );
    if (preview) items.at(-1)!.preview = await readPreview(db, conversation);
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

function toCursor({ createdAt, updatedAt, dueAt, id }: ConversationCursor, order: string): string {
  return Buffer.from(`${order === "updated" ? updatedAt : createdAt} ${dueAt ?? 0} ${id}`).toString(
    "base64url",
  );
}

function parseCursor(cursor: string): ConversationCursor {
  const [, time, dueAt, id] =
    /^(\d{1,14}) (\d{1,14}) ([^\0]+)$/.exec(Buffer.from(cursor, "base64url").toString()) ?? [];
  if (id === undefined) throw badCursor();
  return { createdAt: Number(time), updatedAt: Number(time), dueAt: Number(dueAt), id };
}

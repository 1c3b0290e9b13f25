import type {
  Conversation,
  ConversationInfo,
  ListOptions,
  Store,
  TranscriptEntry,
  TranscriptOptions,
} from "../index.ts";
import { interruption } from "./interruption.ts";

const CONVERSATIONS_PER_PAGE = 1000;
const MESSAGES_PER_PAGE = 100;

/** Every match up to `limit`, with one page in memory at a time. */
export async function* eachConversation(
  store: Store,
  { limit = Infinity, ...filter }: ListOptions = {},
): AsyncGenerator<ConversationInfo> {
  let cursor: string | undefined;
  do {
    interruption.throwIfAborted();
    const page = await store.list({ ...filter, cursor, limit: Math.min(limit, CONVERSATIONS_PER_PAGE) });
    yield* page.items;
    limit -= page.items.length;
    cursor = page.next ?? undefined;
  } while (cursor !== undefined && limit > 0);
}

/** The transcript, oldest first, with one page in memory at a time. */
export async function* eachMessage(
  chat: Conversation,
  { after, ...range }: Omit<TranscriptOptions, "limit" | "order"> = {},
): AsyncGenerator<TranscriptEntry> {
  for (;;) {
    interruption.throwIfAborted();
    const page = await chat.transcript({ ...range, after, limit: MESSAGES_PER_PAGE });
    yield* page;
    if (page.length < MESSAGES_PER_PAGE) return;
    after = page.at(-1)!.seq;
  }
}

import { z } from "zod";
import { TidemarkError } from "../../errors.ts";
import type { Conversation } from "../../index.ts";
import { assemble } from "./assemble.ts";
import {
  exchangesBefore,
  inputIdOf,
  replyIdOf,
  wasStopped,
  type Exchange,
  withoutGrantedApprovals,
} from "./exchanges.ts";
import { notesIn } from "./notes.ts";
import type { Chunk, UIMessage } from "./protocol.ts";
import { ReplyWriter } from "./reply-writer.ts";
import { partsOfInput } from "./user-parts.ts";

export interface UIPageOptions {
  /** About how many messages: a page never parts a question from its answer. Default 50, at most 500. */
  limit?: number | undefined;
  /** The `next` of the newer page. */
  cursor?: string | null | undefined;
}

export interface UIMessagePage<Message = UIMessage> {
  /** Oldest first. */
  messages: Message[];
  /** The cursor for the older messages; null if there are none. */
  next: string | null;
}

/** @internal */
export const PAGE = z.strictObject({
  limit: z.int().min(1).max(500).default(50),
  cursor: z
    .string()
    .regex(/^\d{1,9}$/)
    .nullish(),
});

/**
 * The newest messages of a conversation, as `useChat` has them. `Message` is your application's own type for them.
 *
 * @example
 * ```ts
 * import type { UIMessage } from "ai";
 * import { toUIMessages } from "tidemark/ai-sdk";
 *
 * const { messages, next } = await toUIMessages<UIMessage>(chat);
 * ```
 */
export async function toUIMessages<Message = UIMessage>(
  chat: Conversation,
  options: UIPageOptions = {},
): Promise<UIMessagePage<Message>> {
  const { data: page } = PAGE.safeParse(options);
  if (!page) {
    throw new TidemarkError(
      "invalid_option",
      "A page takes a `limit` from 1 to 500, and the `next` of another page as its `cursor`.",
    );
  }
  const newestFirst: UIMessage[] = [];
  let next: string | null = null;
  let oldestSeq = 0;
  for await (const exchange of exchangesBefore(chat, page.cursor ? Number(page.cursor) : undefined)) {
    if (newestFirst.length >= page.limit) {
      next = String(oldestSeq);
      break;
    }
    const isNewest = oldestSeq === 0 && !page.cursor;
    newestFirst.push(
      ...(
        await messagesOf(chat, isNewest ? await withoutGrantedApprovals(chat, exchange) : exchange)
      ).reverse(),
    );
    oldestSeq = (exchange.input ?? exchange.rows[0]!).seq;
  }
  return { messages: newestFirst.reverse() as Message[], next };
}

async function messagesOf(chat: Conversation, exchange: Exchange): Promise<UIMessage[]> {
  const { input, rows } = exchange;
  const messages: UIMessage[] = [];
  if (input) {
    const { layout, metadata } = notesIn(input.metadata);
    const parts = partsOfInput(input.message, layout);
    messages.push({ id: inputIdOf(input), role: "user", parts, ...(metadata !== undefined && { metadata }) });
  }
  const chunks: Chunk[] = [];
  const writer = new ReplyWriter((chunk) => chunks.push(chunk));
  for (const row of rows) writer.addRow(row);
  if (await wasStopped(chat, exchange)) writer.markStopped();
  if (rows.length + chunks.length > 0) messages.push(assemble(replyIdOf(exchange), chunks));
  return messages;
}

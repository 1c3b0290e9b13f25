import { isDeepStrictEqual } from "node:util";
import type { Block, Conversation, TranscriptEntry } from "../../index.ts";
import { findExchange, inputIdOf, replyIdOf, type Exchange } from "./exchanges.ts";
import { notesIn } from "./notes.ts";
import type { Post } from "./read-post.ts";
import { Refusal, stale } from "./refusals.ts";

/** What a POST that ends in a user's message is for. `useChat` does not always say, as its retry is a regeneration. */
export type Intent =
  | { readonly kind: "new" }
  /** A `repeat` has been acted on before. */
  | {
      readonly kind: "edit" | "regenerate" | "repeat";
      readonly exchange: Exchange & { readonly input: TranscriptEntry };
    };

export async function intentOf(
  chat: Conversation,
  post: Post,
  content: readonly Block[],
  last: Exchange | undefined,
): Promise<Intent> {
  const { id } = post.messages.at(-1)!;
  const exchange = await findExchange(chat, id);
  if (!exchange) {
    // A tab may edit a message that failed, and so was never stored. But then it knows of all that was.
    if (last && post.messageId && post.messages.length === 1) throw stale();
    return { kind: "new" };
  }
  const isLast = exchange.input.seq === last?.input?.seq;
  const isSame = says(exchange.input, content);

  if (post.trigger === "regenerate-message") {
    if (!isSame) {
      await assertRetriesEdit(chat, id, content);
      return { kind: "edit", exchange };
    }
    if (post.messageId === replyIdOf(exchange) || post.messageId === inputIdOf(exchange.input)) {
      return { kind: "regenerate", exchange };
    }
    // The tab takes it for the last exchange, and does not know what would go with it.
    if (!isLast) throw stale();
    // The reply that it names has been replaced already.
    return { kind: post.messageId && exchange.rows.length > 0 ? "repeat" : "regenerate", exchange };
  }

  if (post.messageId !== id) {
    if (isSame) return { kind: "repeat", exchange };
    throw new Refusal(409, "id_in_use", "Another message already has this id.");
  }
  if (isSame && isLast) return { kind: "repeat", exchange };
  // This edit was made before, and the chat has gone on since.
  if (isSame && notesIn(exchange.input.metadata).edited) throw stale();
  return { kind: "edit", exchange };
}

/** A regeneration with other text retries an edit that failed. Or it comes from a tab that has missed an edit. */
async function assertRetriesEdit(
  chat: Conversation,
  messageId: string,
  content: readonly Block[],
): Promise<void> {
  const versions = await chat.transcript({
    messageId,
    include: ["rewound", "failed"],
    order: "desc",
    limit: 100,
  });
  if (versions.find((version) => says(version, content))?.state === "rewound") throw stale();
}

function says({ message: { content: stored } }: TranscriptEntry, content: readonly Block[]): boolean {
  const blocks = typeof stored === "string" ? [{ type: "text", text: stored }] : stored;
  return isDeepStrictEqual(
    blocks?.filter(({ type }) => type !== "tool_result"),
    content,
  );
}

import type { StreamEvent } from "../anthropic/rules/streamed-reply.ts";
import type { Reply } from "../turn/stored-replies.ts";
import type { TurnStart } from "../turn/turn-call.ts";
import type { TurnEvent } from "./rules/events.ts";
import { advance, startOf, toCursor, type Entry } from "./rules/position.ts";
import { TidemarkError } from "../errors.ts";

/** Where a stream gets its turn from: the call that runs it, or the database. */
export interface StreamSource {
  /** Starts a reader at the beginning. It ends once the turn is stored, or throws. */
  read(): AsyncIterable<readonly Entry[]>;
  started(): Promise<TurnStart>;
  finalMessage(): Promise<Reply>;
}

const OURS = new Set<string>([
  "position",
  "dropped",
  "earlierReply",
  "input",
  "tool_progress",
  "tool_result",
  "approval_required",
  "reply_stored",
  "restart",
]);

/**
 * A turn, as the SDK's stream events. With tools it holds several messages, each from its `message_start` to its
 * `message_stop`. Leaving the iterator only detaches: the turn finishes and is stored.
 */
export class TurnStream<Parsed = unknown> implements AsyncIterable<StreamEvent> {
  readonly #source: StreamSource;

  /** @internal */
  constructor(source: StreamSource) {
    this.#source = source;
  }

  /** Resolves once the turn is accepted and its input stored, which is the time to answer an HTTP request. */
  started(): Promise<TurnStart> {
    return this.#source.started();
  }

  /** The turn's last reply, once it is stored. */
  finalMessage(): Promise<Reply<Parsed>> {
    return this.#source.finalMessage() as Promise<Reply<Parsed>>;
  }

  /** Every event from the first, however late it is called. It ends once the turn is stored, or throws. */
  async *[Symbol.asyncIterator](): AsyncGenerator<StreamEvent, void> {
    for await (const entries of this.#source.read()) {
      for (const entry of entries) {
        if (!OURS.has(entry.type)) yield entry as StreamEvent;
        else if (entry.type === "earlierReply") yield* entry.events;
        else if (entry.type === "restart") throw replyDropped();
      }
    }
  }

  /**
   * The SDK's events with ours among them, each with a cursor: all that a chat screen needs.
   *
   * @example
   * ```ts
   * for await (const event of chat.stream("Where is my order?").events()) {
   *   if (event.type === "tool_result") console.log(event.callId, event.outcome);
   *   if (event.type === "reply_stored") console.log("Stored at", event.seq);
   * }
   * ```
   */
  async *events(): AsyncGenerator<TurnEvent, void> {
    let position = startOf("");
    for await (const entries of this.#source.read()) {
      for (const entry of entries) {
        if (entry.type === "position") position = entry.position;
        else if (entry.type !== "dropped" && entry.type !== "earlierReply") {
          yield {
            ...entry,
            turnId: position.turnId,
            cursor: toCursor((position = advance(position, entry))),
          };
        }
      }
    }
  }

  /** One JSON event a line, which the SDK's `Stream.fromReadableStream` reads. Cancelling it only detaches. */
  toReadableStream(): ReadableStream<Uint8Array> {
    const events = this[Symbol.asyncIterator]();
    const encoder = new TextEncoder();
    return new ReadableStream({
      async pull(controller) {
        const { done, value } = await events.next();
        if (done) controller.close();
        else controller.enqueue(encoder.encode(`${JSON.stringify(value)}\n`));
      },
      cancel: () => void events.return(),
    });
  }
}

/** The SDK's events have no way to take back what they have shown. */
function replyDropped(): TidemarkError {
  return new TidemarkError(
    "interrupted",
    "The reply that was streaming has been dropped. Read finalMessage(), or use events(), which goes on after a `restart`.",
  );
}

import { hasCode } from "../../errors.ts";
import type { Conversation, TurnEvent, TurnStream } from "../../index.ts";
import { lastExchange, replyId, replyIdOf, wasStopped, type Exchange } from "./exchanges.ts";
import type { Chunk } from "./protocol.ts";
import { Refusal } from "./refusals.ts";
import { ReplyWriter } from "./reply-writer.ts";
import { notesIn } from "./notes.ts";

/** One assistant message to send to a browser: what is stored of it, a turn that adds to it, or both. */
export interface Showing {
  readonly exchange?: Exchange;
  readonly stream?: TurnStream;
  /** The stream's turn, if that is known before its first event. */
  readonly turnId?: string;
  /** This request started the turn, and does not just follow it. */
  readonly isOwn?: true;
  /** In place of `exchange`: the id of the new user message that the reply is to. */
  readonly inputId?: string;
  /** How many of its steps the browser has, and will add to. */
  readonly stepsShown?: number;
}

const FINISH_REASONS: Record<string, string> = {
  end_turn: "stop",
  stop_sequence: "stop",
  tool_use: "tool-calls",
  max_tokens: "length",
};

/** Sends one assistant message as chunks. A turn holds several if it is steered, and then this is only one of them. */
export class ShownReply {
  readonly #chat: Conversation;
  readonly #showing: Showing;
  readonly #send: (chunk: Chunk) => void;
  readonly #writer = new ReplyWriter((chunk) => this.#pass(chunk));
  /** Undefined until the turn's events have reached this message. */
  #id: string | undefined;
  readonly #answeredInBrowser: ReadonlySet<string>;
  #hasStarted = false;
  #stopReason: string | null = null;

  constructor(chat: Conversation, showing: Showing, send: (chunk: Chunk) => void) {
    this.#chat = chat;
    this.#showing = showing;
    this.#send = send;
    const rows = showing.exchange?.rows ?? [];
    this.#answeredInBrowser = new Set(
      rows.flatMap((row) => Object.keys(notesIn(row.metadata).outputs ?? {})),
    );
  }

  /** A steering message may be followed by another before any reply, so with `waitsForReply` nothing is sent until then. */
  async run(waitsForReply: boolean): Promise<void> {
    const { stream, exchange, turnId } = this.#showing;
    try {
      if (!stream) await this.#showStored(exchange);
      else {
        if (turnId) this.#begin(turnId);
        await this.#showTurn(stream, waitsForReply);
      }
    } catch (error) {
      if (!hasCode(error, "cancelled")) throw error;
      // A regeneration that is stopped before any text is taken back, and the old reply returns.
      if (this.#writer.steps === 0 && exchange) await this.#showStored(await lastExchange(this.#chat));
      else if (this.#id) this.#writer.markStopped();
      return this.#send({ type: "abort" });
    }
    if (this.#stopReason === "refusal") throw new Refusal(400, "refusal", "The model declined to answer.");
    this.#send({ type: "finish", finishReason: FINISH_REASONS[this.#stopReason ?? ""] ?? "other" });
  }

  async #showStored(exchange: Exchange | undefined): Promise<void> {
    if (!exchange) return;
    this.#id = replyIdOf(exchange);
    for (const row of exchange.rows) this.#writer.addRow(row);
    this.#stopReason = exchange.rows.at(-1)?.stopReason ?? null;
    if (await wasStopped(this.#chat, exchange)) this.#writer.markStopped();
  }

  async #showTurn(stream: TurnStream, waitsForReply: boolean): Promise<void> {
    let isFirst = this.#showing.turnId === undefined;
    for await (const event of stream.events()) {
      if (isFirst) this.#begin(event.turnId);
      isFirst = false;
      if (event.type === "input") {
        if (this.#isOwnInput(event) && !this.#hasStarted) this.#id = replyId(event.turnId, event.seq);
        else if (this.#id) return;
        // The message takes its place in the tab now, before its user can send another.
        if (this.#id && !waitsForReply) this.#start();
      } else if (this.#id) {
        this.#writer.addEvent(event);
        if (event.type !== "reply_stored") continue;
        this.#stopReason = event.stopReason;
        // An empty reply is a message too.
        this.#start();
      }
    }
  }

  /** Shows what earlier turns wrote of the message. What this turn has written comes with its events. */
  #begin(turnId: string): void {
    const { exchange } = this.#showing;
    if (!exchange || exchange.input?.turnId === turnId) return;
    this.#id = exchange.rows.length > 0 ? replyIdOf(exchange) : replyId(turnId, exchange.input?.seq);
    for (const row of exchange.rows) if (row.turnId !== turnId) this.#writer.addRow(row);
  }

  #isOwnInput({ seq, messageId }: Extract<TurnEvent, { type: "input" }>): boolean {
    const { exchange, inputId } = this.#showing;
    return exchange ? seq === exchange.input?.seq : messageId === inputId;
  }

  #pass(chunk: Chunk): void {
    const { stepsShown = 0 } = this.#showing;
    // Of the steps that the browser has, it may lack only the outputs of the last.
    const { steps } = this.#writer;
    const isShown = stepsShown > 0 && steps <= stepsShown;
    if (isShown && (steps < stepsShown || !/^(?:tool-output-|message-metadata)/.test(chunk.type))) return;
    // Version 6 does not know a response to an approval. The tab that gave it has it already.
    if (chunk.type === "tool-approval-response") return;
    this.#start();
    if (chunk.type !== "tool-input-available" || !this.#answeredInBrowser.has(chunk.toolCallId as string)) {
      return this.#send(chunk);
    }
    // That chunk would make the browser run its tool again. This one only gives it the input.
    this.#send({
      type: "tool-input-delta",
      toolCallId: chunk.toolCallId,
      inputTextDelta: JSON.stringify(chunk.input),
    });
  }

  #start(): void {
    if (!this.#hasStarted) this.#send({ type: "start", messageId: this.#id });
    this.#hasStarted = true;
  }
}

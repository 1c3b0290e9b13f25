import type { BetaRawContentBlockDelta } from "@anthropic-ai/sdk/resources/beta/messages/messages";
import { TidemarkError } from "../../errors.ts";
import type { BareEvent } from "./events.ts";
import type { StreamEvent } from "../../anthropic/rules/streamed-reply.ts";

// A cursor says how much content its reader has, not how many events. So it means the same in the live deltas
// and in the stored reply, and the deltas can be deleted as soon as that reply is stored.

export interface Position {
  readonly turnId: string;
  /** The last row that the reader has heard of, and how many of that row's events it has. */
  readonly seq: number;
  readonly rowEvents: number;
  /** How far it is in the reply after that row; see `stepOf`. It is 0 before the reply starts. */
  readonly step: number;
  /** A hash of that reply's id. */
  readonly reply: number;
  /**
   * How much it has of the open block: the characters other than white space, their hash, and the white space
   * after them. A call's input is streamed with other spacing than it is stored with.
   */
  readonly characters: number;
  readonly hash: number;
  readonly spaces: number;
  /** The open block's deltas that have no text, such as citations. Between replies, the last progress event. */
  readonly extras: number;
}

/** What a stream is made of. */
export type Entry =
  | BareEvent
  /** The cursors of the events after it count from here. */
  | { readonly type: "position"; readonly position: Position }
  /** Old progress was here. */
  | { readonly type: "dropped" }
  /** Only for the plain iterator, which always shows the reply that its call resolves to. */
  | { readonly type: "earlierReply"; readonly events: readonly StreamEvent[] };

/** After the steps of any number of blocks. */
const LAST_STEP = 1_000_001;
const CURSOR = /^([\da-f-]{36})((?:\.\d{1,10}){8})$/;
const SPACE = 32;

export function startOf(turnId: string, seq = 0, rowEvents = 0): Position {
  return { turnId, seq, rowEvents, step: 0, reply: 0, characters: 0, hash: 0, spaces: 0, extras: 0 };
}

export function advance(position: Position, event: BareEvent): Position {
  const { turnId, seq, rowEvents } = position;
  if (event.type === "content_block_delta") {
    const text = textOf(event.delta);
    return text === undefined ? { ...position, extras: position.extras + 1 } : afterText(position, text);
  }
  if ("seq" in event) return startOf(turnId, event.seq, event.seq === seq ? rowEvents + 1 : 1);
  if (event.type === "tool_progress") return { ...position, extras: event.index };
  const start = startOf(turnId, seq, rowEvents);
  if (event.type === "restart") return start;
  const reply = event.type === "message_start" ? afterText(start, event.message.id).hash : position.reply;
  const step = stepOf(event);
  return step === undefined ? position : { ...start, step, reply };
}

/** Numbers the parts of a reply. A block's start and its deltas share a step, and that step is even. */
export function stepOf(event: BareEvent): number | undefined {
  switch (event.type) {
    case "message_start":
      return 1;
    case "content_block_start":
    case "content_block_delta":
      return 2 + 2 * event.index;
    case "content_block_stop":
      return 3 + 2 * event.index;
    case "message_delta":
      return LAST_STEP;
    case "message_stop":
      return LAST_STEP + 2;
    default:
      return undefined;
  }
}

export function afterText(position: Position, text: string): Position {
  let { characters, hash, spaces } = position;
  for (let index = 0; index < text.length; index++) {
    const code = text.charCodeAt(index);
    if (code <= SPACE) spaces++;
    else {
      characters++;
      spaces = 0;
      hash = (Math.imul(hash, 31) + code) >>> 0;
    }
  }
  return { ...position, characters, hash, spaces };
}

/** How much of a block's text a reader at this position has. */
export function lengthSeen(text: string, { characters, spaces }: Position): number {
  let length = 0;
  for (let left = characters; left > 0 && length < text.length; length++) {
    if (text.charCodeAt(length) > SPACE) left--;
  }
  for (let left = spaces; left > 0 && text.charCodeAt(length) <= SPACE; left--) length++;
  return length;
}

export const TEXT_FIELDS: Partial<Record<string, string>> = {
  text_delta: "text",
  thinking_delta: "thinking",
  input_json_delta: "partial_json",
};

export function textOf(delta: BetaRawContentBlockDelta): string | undefined {
  const field = TEXT_FIELDS[delta.type];
  return field && (delta as unknown as Record<string, string>)[field];
}

export function toCursor({
  turnId,
  seq,
  rowEvents,
  step,
  reply,
  characters,
  hash,
  spaces,
  extras,
}: Position): string {
  return `${turnId}.${seq}.${rowEvents}.${step}.${reply}.${characters}.${hash}.${spaces}.${extras}`;
}

export function parseCursor(cursor: string): Position {
  const [, turnId, numbers] = CURSOR.exec(cursor) ?? [];
  const [seq = 0, rowEvents = 0, step = 0, reply = 0, characters = 0, hash = 0, spaces = 0, extras = 0] =
    numbers?.slice(1).split(".").map(Number) ?? [];
  if (turnId === undefined || seq >= 2 ** 31) {
    throw new TidemarkError(
      "invalid_option",
      "`after` is not one of our cursors. Pass the `cursor` of an event.",
    );
  }
  return { turnId, seq, rowEvents, step, reply, characters, hash, spaces, extras };
}

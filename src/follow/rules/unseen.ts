import type { LiveEvent, BareEvent } from "./events.ts";
import {
  advance,
  afterText,
  lengthSeen,
  startOf,
  stepOf,
  TEXT_FIELDS,
  textOf,
  type Position,
} from "./position.ts";

type Delta = Extract<LiveEvent, { type: "content_block_delta" }>;

/** Whether the reader is in the middle of a reply other than the one that these events are of. */
export function isInOtherReply(events: readonly LiveEvent[], position: Position): boolean {
  const [first] = events;
  return (
    position.step > 0 && first?.type === "message_start" && advance(position, first).reply !== position.reply
  );
}

/**
 * What a reader still lacks of the events of one reply, or of one round of tools. Undefined if they do not lead
 * to its position: they are of another reply, or have not got that far.
 */
export function unseen(events: readonly LiveEvent[], position: Position): readonly LiveEvent[] | undefined {
  const [first] = events;
  if (first?.type === "tool_progress") {
    return events.filter((event) => event.type === "tool_progress" && event.index > position.extras);
  }
  if (first?.type !== "message_start" || isInOtherReply(events, position)) return undefined;
  if (position.step === 0) return events;

  const isAtStep = (event: LiveEvent): boolean => stepOf(event) === position.step;
  const end = events.findLastIndex(isAtStep) + 1;
  if (end === 0) return undefined;
  const deltas = events.filter(
    (event): event is Delta => event.type === "content_block_delta" && isAtStep(event),
  );
  const rest = restOfBlock(deltas, position, end < events.length);
  return rest && [...rest, ...events.slice(end)];
}

/** Deltas that arrive together cost less as one, at each step from here to the screen. */
export function withDeltasJoined(events: readonly BareEvent[]): BareEvent[] {
  const joined: BareEvent[] = [];
  for (const event of events) {
    const last = joined.at(-1);
    const isPair = last?.type === "content_block_delta" && event.type === last.type;
    const field =
      isPair &&
      last.index === event.index &&
      last.delta.type === event.delta.type &&
      TEXT_FIELDS[event.delta.type];
    if (field) {
      joined[joined.length - 1] = {
        ...last,
        delta: { ...last.delta, [field]: textOf(last.delta)! + textOf(event.delta)! },
      };
    } else joined.push(event);
  }
  return joined;
}

function restOfBlock(deltas: readonly Delta[], position: Position, isWhole: boolean): Delta[] | undefined {
  const text = deltas.map(({ delta }) => textOf(delta) ?? "").join("");
  let textToSkip = lengthSeen(text, position);
  const seen = afterText(startOf(""), text.slice(0, textToSkip));
  if (seen.characters !== position.characters || seen.hash !== position.hash) return undefined;

  let extrasToSkip = position.extras;
  const rest: Delta[] = [];
  for (const event of deltas) {
    const part = textOf(event.delta);
    if (part === undefined) {
      if (extrasToSkip-- <= 0) rest.push(event);
      continue;
    }
    const lacked = part.slice(textToSkip);
    textToSkip = Math.max(0, textToSkip - part.length);
    if (lacked) rest.push({ ...event, delta: { ...event.delta, [TEXT_FIELDS[event.delta.type]!]: lacked } });
  }
  const isBehind = seen.spaces < position.spaces || extrasToSkip > 0;
  return isBehind && !isWhole ? undefined : rest;
}

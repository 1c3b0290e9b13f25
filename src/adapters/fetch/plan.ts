import type { Conversation, Message, TranscriptEntry } from "../../index.ts";
import { align, alignPastPruned, type Overlap, alignWithoutCalls } from "./align.ts";
import { blocksOf, piecesOf, type Piece } from "./pieces.ts";
import { sideCall } from "./side-calls.ts";

/** What it takes to make the stored history end as a request's does. */
export interface Plan {
  /** The conversation's last seq when the plan was made. */
  readonly tipSeq: number;
  /** The stored rows that the request goes without, oldest first. */
  readonly discarded: readonly TranscriptEntry[];
  /** The last row before those, and the last reply. */
  readonly keptSeq: number;
  readonly keptReplySeq?: number | undefined;
  readonly added: readonly Message[];
}

/** `waitedFrom` is the last seq when the request was first planned, if this is not the first time. */
export async function planRequest(
  chat: Conversation,
  messages: readonly Message[],
  history: "full" | "new",
  waitedFrom = Infinity,
): Promise<Plan> {
  const given = piecesOf(messages);
  // Most requests carry on from the end, and for those the newest rows are enough.
  const limit = 2 * given.length + 8;
  let stored = await readStored(chat, given, limit);
  if (history === "new") return planNew(messages, given, stored, waitedFrom);

  let overlap = align(given, stored.pieces);
  if (overlap?.storedEnd !== stored.pieces.length && stored.rows.length === limit) {
    stored = await readStored(chat, given);
    overlap = align(given, stored.pieces);
  }
  if (overlap?.storedEnd !== stored.pieces.length) {
    overlap = alignWithoutCalls(given, stored.pieces) ?? overlap;
  }
  if (!overlap && stored.rows[0]?.seq !== 1) overlap = alignPastPruned(given, stored.pieces);
  if (!overlap && stored.pieces.length > 0) {
    if (!(await isStoppedFirstTurn(chat, stored))) {
      throw sideCall("Its first message is nowhere in the conversation");
    }
    return { tipSeq: stored.rows.at(-1)!.seq, keptSeq: 0, discarded: stored.rows, added: messages };
  }
  return planFor(messages, given, stored, overlap);
}

/** Only what leads up to the stored end counts as known: a loop's own earlier steps, or a copy of this request. */
function planNew(
  messages: readonly Message[],
  given: readonly Piece[],
  stored: Stored,
  waitedFrom: number,
): Plan {
  const last = stored.pieces.at(-1);
  const isNewReply = last?.role === "assistant" && stored.rows[last.message]!.seq > waitedFrom;
  const pieces = isNewReply ? stored.pieces.slice(0, -1) : stored.pieces;
  const overlap = align(given, pieces);
  const isKnown = overlap?.storedEnd === pieces.length && (!isNewReply || overlap.givenEnd === given.length);
  return planFor(messages, given, stored, isKnown ? overlap : undefined);
}

/** Its user has stopped their first message, and starts again with another. */
async function isStoppedFirstTurn(chat: Conversation, { rows }: Stored): Promise<boolean> {
  const id = rows[0]!.turnId;
  if (id === null || rows.some(({ turnId }) => turnId !== id)) return false;
  return (await chat.turns({ id }))[0]?.status === "stopped";
}

interface Stored {
  readonly rows: readonly TranscriptEntry[];
  readonly pieces: readonly Piece[];
}

async function readStored(chat: Conversation, given: readonly Piece[], limit?: number): Promise<Stored> {
  const rows = (await chat.transcript({ order: "desc", limit })).reverse();
  const pieces = piecesOf(rows.map(({ message }) => message));
  // The application may have appended instructions that its framework knows nothing of.
  const knowsInstructions = given.some(({ role }) => role === "system");
  return { rows, pieces: knowsInstructions ? pieces : pieces.filter(({ role }) => role !== "system") };
}

function planFor(
  messages: readonly Message[],
  given: readonly Piece[],
  { rows, pieces }: Stored,
  overlap: Overlap | undefined,
): Plan {
  const tipSeq = rows.at(-1)?.seq ?? 0;
  if (!overlap) return { tipSeq, keptSeq: tipSeq, discarded: [], added: messages };
  let { givenEnd, storedEnd } = overlap;
  const lastShared = pieces[storedEnd - 1]!;
  let firstDiscarded = pieces[storedEnd]?.message ?? rows.length;
  if (answersCutOffCall(rows[lastShared.message]!, messages[given[givenEnd]?.message ?? -1])) {
    firstDiscarded = lastShared.message;
  }
  // An empty reply has no piece, but a request that stops before it wants another all the same.
  const isEmptyReplyNext =
    lastShared.role === "user" && rows[lastShared.message + 1]?.message.role === "assistant";
  if (givenEnd === given.length && isEmptyReplyNext) {
    firstDiscarded = Math.min(firstDiscarded, lastShared.message + 1);
  }
  // A row is replaced whole, so the pieces of it that did match are stored again.
  for (; givenEnd > 0 && pieces[storedEnd - 1]?.message === firstDiscarded; storedEnd--) givenEnd--;

  const firstNew = given[givenEnd];
  const added = firstNew ? messages.slice(firstNew.message) : [];
  if (firstNew?.block) {
    added[0] = { ...added[0]!, content: blocksOf(added[0]!).slice(firstNew.block) } as Message;
  }
  const kept = rows.slice(0, firstDiscarded);
  return {
    tipSeq,
    discarded: rows.slice(firstDiscarded),
    keptSeq: kept.at(-1)?.seq ?? 0,
    keptReplySeq: kept.findLast(({ message }) => message.role === "assistant")?.seq,
    added,
  };
}

/** The store takes no result for a call whose reply was cut off. A framework gives one, so its own copy of the reply is stored. */
function answersCutOffCall({ stopReason }: TranscriptEntry, next: Message | undefined): boolean {
  const isCutOff = stopReason !== null && stopReason !== "tool_use" && stopReason !== "pause_turn";
  return isCutOff && next !== undefined && blocksOf(next).some(({ type }) => type === "tool_result");
}

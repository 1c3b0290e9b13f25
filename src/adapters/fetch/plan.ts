import { TidemarkError } from "../../errors.ts";
import type { Conversation, Message, TranscriptEntry } from "../../index.ts";
import { align, alignPastPruned, type Overlap } from "./align.ts";
import { blocksOf, piecesOf, type Piece } from "./pieces.ts";

/** What it takes to make the stored history end as a request's does. */
export interface Plan {
  /** The conversation's last seq when the plan was made. */
  readonly tipSeq: number;
  /** The stored rows that the request goes without, oldest first. */
  readonly discarded: readonly TranscriptEntry[];
  readonly added: readonly Message[];
}

export async function planRequest(
  chat: Conversation,
  messages: readonly Message[],
  history: "full" | "new",
): Promise<Plan> {
  const given = piecesOf(messages);
  // Most requests carry on from the end, and for those the newest rows are enough.
  const limit = 2 * given.length + 8;
  let stored = await readStored(chat, given, limit);
  let overlap = align(given, stored.pieces);
  const reachesEnd = (): boolean => overlap?.storedEnd === stored.pieces.length;
  if (history === "new") return planFor(messages, given, stored, reachesEnd() ? overlap : undefined);

  if (!reachesEnd() && stored.rows.length === limit) {
    stored = await readStored(chat, given);
    overlap = align(given, stored.pieces);
  }
  if (!overlap && stored.rows[0]?.seq !== 1) overlap = alignPastPruned(given, stored.pieces);
  if (!overlap && stored.pieces.length > 0) {
    throw sideCall("Its first message is nowhere in the conversation");
  }
  return planFor(messages, given, stored, overlap);
}

export function sideCall(problem: string): TidemarkError {
  return new TidemarkError(
    "invalid_message",
    `This request does not belong to the conversation of this \`fetch\`. ${problem}. Give a side call, such as one for a ` +
      'title, a plain client. If requests hold only new messages, use `chat.fetch({ history: "new" })`. ' +
      "To change the first message, call `chat.rewind(0)` before.",
  );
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
  if (!overlap) return { tipSeq, discarded: [], added: messages };
  let { givenEnd, storedEnd } = overlap;
  const firstDiscarded = pieces[storedEnd]?.message ?? rows.length;
  // A row is replaced whole, so the pieces of it that did match are stored again.
  for (; givenEnd > 0 && pieces[storedEnd - 1]?.message === firstDiscarded; storedEnd--) givenEnd--;

  const firstNew = given[givenEnd];
  const added = firstNew ? messages.slice(firstNew.message) : [];
  if (firstNew?.block) {
    added[0] = { ...added[0]!, content: blocksOf(added[0]!).slice(firstNew.block) } as Message;
  }
  return { tipSeq, discarded: rows.slice(firstDiscarded), added };
}

import type { Draft, NewRow } from "../../conversation/rules/draft.ts";
import { TidemarkError } from "../../errors.ts";
import { tipSeq } from "../../history/row.ts";
import { LIMITS } from "../../limits.ts";
import type { TurnRecord, Ownership } from "../../storage/records.ts";
import { removeSteering } from "./steering.ts";
import { optionsOf } from "./turn-options.ts";
import { asRowOfTurn, updateTurn } from "./turn-record.ts";
import { NO_OWNER, reaches } from "../../conversation/rules/ownership.ts";

/** A turn that was queued in the host's transaction may come before its conversation. */
export function createConversationFor(draft: Draft, turn: TurnRecord): void {
  if (draft.exists) return;
  draft.account = turn.account;
  draft.user = turn.user;
  draft.metadata = optionsOf(turn).conversationMetadata ?? null;
  draft.touch();
}

/** The conversation may have been created for another owner, or moved to one, since the turn was queued. */
export function isForeign(turn: TurnRecord, conversation: Ownership): boolean {
  return !reaches(turn, conversation);
}

/** A turn that is running or interrupted holds up the queue, and so does a call that has no result. */
export function canStartQueued({ state, history }: Draft): boolean {
  return !state.turn && history.openCalls.length === 0;
}

/** Runs a queued turn that wants no reply. */
export function addWithoutReply(draft: Draft, id: string, input: NewRow): void {
  const startSeq = draft.lastSeq;
  const inputSeq = draft.insert([asRowOfTurn(draft, id, input)]);
  endQueuedTurn(draft, id, "done");
  updateTurn(draft, id, { startSeq, inputSeq, attempts: 1 });
}

export function endQueuedTurn(
  draft: Draft,
  id: string,
  status: "done" | "stopped" | "failed",
  error: string | null = null,
): void {
  removeSteering(draft, id);
  updateTurn(draft, id, {
    status,
    error,
    startSeq: draft.lastSeq,
    tipSeq: tipSeq(draft.rows),
    finishedAt: draft.now,
    ...NO_OWNER,
    options: null,
    input: null,
  });
}

export function queueFull(): TidemarkError {
  return new TidemarkError(
    "limit_exceeded",
    `This conversation already has ${LIMITS.queuedTurns} queued turns. Check that a worker is running, and that no tool call is pending.`,
  );
}

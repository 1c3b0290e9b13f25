import type { Draft } from "../../conversation/rules/draft.ts";
import type { State, TurnLease } from "../../conversation/rules/snapshot.ts";
import { TidemarkError } from "../../errors.ts";
import { tipSeq } from "../../history/row.ts";
import { RecoverFirst, hasInterruptedEdit } from "../../rewind/rules/roll-back.ts";
import type { TurnStatus, ConversationRecord } from "../../storage/records.ts";
import { answerLostCalls } from "./tool-results.ts";
import { endWaitIfAnswered, setWaitingTurn, updateTurn } from "./turn-record.ts";
import { isFromTheFuture } from "../../conversation/rules/clock.ts";
import { dequeueJoined } from "./steering.ts";

/** Each process reckons the database's time for itself. */
const CLOCKS_DIFFER_MS = 500;

/** Not a failure: whoever gets this waits and tries again. */
export class TurnInProgress extends Error {}

export function liveTurn(state: State, now: number): TurnLease | undefined {
  return state.turn && state.turn.expiresAt > now ? state.turn : undefined;
}

/** The same, from the conversation row alone. A lease from before the clock was set back does not count. */
export function holdsTurn(
  conversation: Pick<ConversationRecord, "turnExpiresAt" | "writtenAt">,
  now: number,
): boolean {
  return (conversation.turnExpiresAt ?? 0) > now && !isFromTheFuture(conversation, now);
}

/**
 * Makes way for a write to the end of the history. A turn whose lease has run out ends here, and the tools
 * that it had started are never run again. `answered` are calls whose real results the caller brings.
 */
export function takeOverTurn(draft: Draft, answered: readonly string[] = []): void {
  if (liveTurn(draft.state, draft.now)) throw new TurnInProgress();
  if (draft.state.turn?.holdsInput || hasInterruptedEdit(draft.state, draft.now)) throw new RecoverFirst();
  if (draft.state.turn) endTurn(draft, "interrupted", { answered });
}

/** Gives up the lease, and records how the turn ended. */
export function endTurn(
  draft: Draft,
  status: TurnStatus,
  { error = null, answered = [] }: { error?: string | null; answered?: readonly string[] } = {},
): void {
  const { id, running = [] } = draft.state.turn!;
  answerLostCalls(
    draft,
    running.filter((callId) => !answered.includes(callId)),
    id,
  );
  dequeueJoined(draft);
  updateTurn(draft, id, {
    status,
    error,
    tipSeq: tipSeq(draft.rows),
    finishedAt: draft.now,
    options: null,
    replaced: null,
    input: null,
  });
  dropStreamEvents(draft);
  draft.patch({ turn: undefined });
  if (status === "waiting") setWaitingTurn(draft, id);
  else endWaitIfAnswered(draft);
}

/** For a store that is closing. The turn is left as a crash would leave it, but no one need wait for its lease. */
export function interruptTurn(draft: Draft): void {
  const lease = draft.state.turn!;
  draft.patch({ turn: { ...lease, token: "", expiresAt: draft.now - CLOCKS_DIFFER_MS } });
  updateTurn(draft, lease.id, { status: "interrupted" });
  dropStreamEvents(draft);
}

/** Call it after the turn's row is updated. That takes the lock which keeps more events from being written. */
export function dropStreamEvents(draft: Draft): void {
  if (draft.state.turn?.followed) draft.writes.push({ kind: "deleteStreamEvents" });
}

/** Every commit of a turn passes here, so a holder that was replaced can write nothing. */
export function heldTurn(draft: Draft, token: string): TurnLease {
  const { turn } = draft.state;
  if (turn?.token === token) return turn;
  throw leaseLost();
}

export function leaseLost(): TidemarkError {
  return new TidemarkError(
    "lease_lost",
    "This turn no longer holds its conversation: it was deleted, or the turn stalled for longer than " +
      "`leaseMs` and another call took over. Nothing more was stored. Send again if it is still wanted.",
  );
}

export function updateLease(draft: Draft, changes: Partial<TurnLease>): void {
  draft.patch({ turn: { ...draft.state.turn!, ...changes } });
}

export function renewTurn(draft: Draft, token: string, leaseMs: number): void {
  heldTurn(draft, token);
  updateLease(draft, { expiresAt: draft.now + leaseMs });
}

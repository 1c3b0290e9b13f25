import type { Draft } from "../../conversation/rules/draft.ts";
import type { Key } from "../../conversation/rules/keys.ts";
import type { StateBeforeTurn } from "../../conversation/rules/snapshot.ts";
import { whatToUndo } from "../../rewind/rules/roll-back.ts";
import type { TurnRecord } from "../../storage/records.ts";
import { answerLostCalls } from "./tool-results.ts";
import { dropStreamEvents, takeOverTurn } from "./turn-lease.ts";
import { optionsJson, type TurnOptions } from "./turn-options.ts";
import { keyColumns, recordNewTurn, updateTurn } from "./turn-record.ts";
import { NO_OWNER } from "../../conversation/rules/ownership.ts";

/** What one call needs to hold a turn. It stays the same however often the first commit is tried. */
export interface LeaseRequest {
  /** The id for a new turn. */
  readonly newId: string;
  readonly token: string;
  readonly leaseMs: number;
}

/** One try at a turn. */
export interface TurnAttempt extends LeaseRequest {
  readonly key: Key | undefined;
  readonly options: TurnOptions;
  /** What the call's edit has just replaced, as JSON. */
  readonly replaced: string | null;
  readonly before: StateBeforeTurn;
  readonly hasInput: boolean;
  /** A failure takes back what the interrupted attempt stored too. */
  readonly undoesEarlier: boolean;
}

/** Records the turn as running and takes the lease. With an `earlier` record, it is that turn's next attempt. */
export function takeLease(draft: Draft, attempt: TurnAttempt, earlier: TurnRecord | undefined): string {
  const { newId, token, leaseMs, key, replaced } = attempt;
  const fields = { options: optionsJson(attempt.options), ...(key && keyColumns(key)) };
  const id =
    earlier?.id ??
    recordNewTurn(draft, newId, {
      ...fields,
      status: "running",
      attempts: 1,
      startSeq: draft.lastSeq,
      replaced,
    });
  if (earlier) {
    updateTurn(draft, id, {
      ...fields,
      status: "running",
      attempts: earlier.attempts + 1,
      error: null,
      finishedAt: null,
      replaced: replaced ?? earlier.replaced,
      ...(earlier.status === "queued" && { ...NO_OWNER, startSeq: draft.lastSeq }),
    });
  }
  const { replies, followed } = draft.state.turn ?? {};
  dropStreamEvents(draft);
  const undo = whatToUndo(draft, { ...attempt, hasEdited: replaced !== null });
  draft.patch({
    lastTurnId: id,
    turn: { id, token, expiresAt: draft.now + leaseMs, replies, followed, ...undo },
  });
  return id;
}

/** Like `takeOverTurn`, but an interrupted turn that is about to be resumed does not end. */
export function makeWayFor(draft: Draft, resumed: TurnRecord | undefined, answered: readonly string[]): void {
  const lease = draft.state.turn;
  if (!lease || lease.id !== resumed?.id) return takeOverTurn(draft, answered);
  answerLostCalls(draft, lease.running ?? [], lease.id);
}

import { setAsideFrom } from "../../compaction/rules/ledger.ts";
import type { Draft } from "../../conversation/rules/draft.ts";
import type { State, StateBeforeTurn, TurnLease } from "../../conversation/rules/snapshot.ts";
import { invalidateThinking } from "../../conversation/rules/thinking.ts";
import { summaryId } from "../../history/row.ts";
import { dequeueJoined, requeueJoined } from "../../turn/rules/steering.ts";

// A turn that ends with no reply leaves the conversation as it found it. Its lease says what to undo, from the
// commit that starts it until `makePermanent`. Undoing an edit takes more, which is in `edit.ts`.

/** Not a failure: whoever gets this calls `recoverInterruptedTurn`, and tries again. */
export class RecoverFirst extends Error {}

type Undo = Pick<TurnLease, "unansweredFrom" | "before" | "editing" | "hasInput">;

export function stateBeforeTurn({ rows, state }: Draft): StateBeforeTurn {
  return {
    summaryId: summaryId(rows),
    thinkingFloor: state.thinkingFloor,
    staleThinking: state.staleThinking,
  };
}

/** What a failure of this attempt undoes. If it resumes an interrupted one, that attempt's lease is still in the draft. */
export function whatToUndo(
  draft: Draft,
  attempt: { before: StateBeforeTurn; hasInput: boolean; hasEdited: boolean; undoesEarlier: boolean },
): Undo {
  const interrupted = draft.state.turn;
  const undoesBoth = interrupted && (attempt.undoesEarlier || interrupted.editing);
  return {
    unansweredFrom: (undoesBoth ? interrupted.unansweredFrom : undefined) ?? draft.lastSeq + 1,
    before: interrupted?.before ?? attempt.before,
    editing: attempt.hasEdited || interrupted?.editing,
    hasInput: attempt.hasInput || interrupted?.hasInput,
  };
}

/** A reply has been paid for, or a tool is about to act. No later failure undoes what led up to that. */
export function makePermanent(draft: Draft): void {
  dequeueJoined(draft);
  draft.patch({
    turn: { ...draft.state.turn!, unansweredFrom: undefined, before: undefined, editing: undefined },
  });
}

/** What the user said stays when they stop its turn. With no input, as in a regeneration, nothing does. */
export function survivesStop({ hasInput }: TurnLease): boolean {
  return hasInput === true;
}

export function hasInterruptedEdit({ turn }: State, now: number): boolean {
  return turn?.editing === true && turn.expiresAt <= now;
}

/** Sets aside what the turn has stored and got no reply to, so that a retry does not repeat it. */
export function setAsideUnanswered(draft: Draft): void {
  const { unansweredFrom } = draft.state.turn!;
  if (unansweredFrom === undefined) return;
  requeueJoined(draft, unansweredFrom);
  setAsideFrom(draft, unansweredFrom, "failed");
}

/** Thinking that was dropped for the sake of the failed request is sent again, unless a swap came between. */
export function restoreThinking(draft: Draft): void {
  const { before, editing } = draft.state.turn!;
  if (!before) return;
  const { thinkingFloor, staleThinking } = before;
  if (before.summaryId !== summaryId(draft.rows)) {
    // The rows that an edit brings back were written before that swap, which could not check them.
    if (editing) invalidateThinking(draft, "undo");
    return;
  }
  if (thinkingFloor !== draft.state.thinkingFloor) draft.patch({ thinkingFloor });
  draft.patch({ staleThinking });
}

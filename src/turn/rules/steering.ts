import type { Draft, NewRow } from "../../conversation/rules/draft.ts";
import { withKey } from "../../conversation/rules/keys.ts";
import type { State, Steering } from "../../conversation/rules/snapshot.ts";
import type { TurnRecord } from "../../storage/records.ts";
import { asRowOfTurn } from "./turn-record.ts";

// A steering message is a queued turn that the conversation's state also lists. So the running turn sees it at
// its next commit, with no query of its own, and if that turn has ended, the message runs like any queued one.

/** A steering message that has not joined a turn yet. */
export interface WaitingMessage {
  readonly turn: TurnRecord;
  readonly input: NewRow;
}

export function steeringOf({ steering }: State, id: string | undefined): Steering | undefined {
  return steering?.find((each) => each.id === id);
}

export function addSteering(draft: Draft, id: string): void {
  setSteering(draft, [...(draft.state.steering ?? []), { id }]);
}

export function removeSteering(draft: Draft, id: string): void {
  if (steeringOf(draft.state, id)) {
    setSteering(
      draft,
      draft.state.steering!.filter((each) => each.id !== id),
    );
  }
}

/** Puts the messages into the history, as rows of the running turn. Each row takes its message's key. */
export function joinTurn(draft: Draft, messages: readonly WaitingMessage[]): void {
  if (messages.length === 0) return;
  const lease = draft.state.turn!;
  const firstSeq = draft.lastSeq + 1;
  const seqs = new Map<string, number>();
  for (const { turn, input } of messages) {
    const row = withKey(input, { digest: turn.key!, fingerprint: turn.fingerprint! }, 1);
    seqs.set(turn.id, draft.insert([asRowOfTurn(draft, lease.id, row)]));
  }
  setSteering(
    draft,
    draft.state.steering!.map(({ id, seq }) => ({ id, seq: seq ?? seqs.get(id) })),
  );
  draft.patch({ turn: { ...lease, unansweredFrom: lease.unansweredFrom ?? firstSeq } });
}

/** The messages that have joined are in the history for good, so they need no turn of their own. */
export function dequeueJoined(draft: Draft): void {
  for (const { id, seq } of draft.state.steering ?? []) {
    if (seq === undefined) continue;
    draft.writes.push({ kind: "deleteTurn", id });
    removeSteering(draft, id);
  }
}

/** The live rows from this seq on are about to be set aside, so their messages wait again. A summarized one stays. */
export function requeueJoined(draft: Draft, fromSeq: number): void {
  const { steering } = draft.state;
  if (!steering) return;
  const leaving = new Set<number | undefined>(
    draft.rows.map(({ seq }) => seq).filter((seq) => seq >= fromSeq),
  );
  setSteering(
    draft,
    steering.map((each) => (leaving.has(each.seq) ? { id: each.id } : each)),
  );
}

function setSteering(draft: Draft, steering: readonly Steering[]): void {
  draft.patch({ steering: steering.length > 0 ? steering : undefined });
}

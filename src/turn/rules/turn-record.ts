import type { Draft, NewRow } from "../../conversation/rules/draft.ts";
import type { Key } from "../../conversation/rules/keys.ts";
import type { TurnRecord, WholeTurnRecord, MessageRecord } from "../../storage/records.ts";
import { laterThan } from "./turn-id.ts";

// Keeps `tidemark_turns` in step with the conversation, in the same commits.

/** A turn that has done nothing yet. */
export const BLANK_TURN: Omit<WholeTurnRecord, "id" | "createdAt"> = {
  status: "queued",
  inputSeq: null,
  lastSeq: null,
  startSeq: 0,
  tipSeq: null,
  attempts: 0,
  error: null,
  key: null,
  fingerprint: null,
  options: null,
  replaced: null,
  position: null,
  account: null,
  user: null,
  input: null,
  finishedAt: null,
};

/** Records a new turn, and returns its id. That is `id`, or a later one if the clock is behind the last turn's. */
export function recordNewTurn(draft: Draft, id: string, fields: Partial<WholeTurnRecord>): string {
  const record = {
    ...BLANK_TURN,
    ...fields,
    id: laterThan(draft.state.lastTurnId, id),
    createdAt: draft.now,
  };
  draft.writes.push({ kind: "openTurn", record });
  return record.id;
}

export function keyColumns(key: Key | undefined): Pick<TurnRecord, "key" | "fingerprint"> {
  return { key: key?.digest ?? null, fingerprint: key?.fingerprint ?? null };
}

/** A commit writes each turn once, since the parts of one PostgreSQL statement run in no order. */
export function updateTurn(draft: Draft, id: string, changes: Partial<WholeTurnRecord>): void {
  for (const [index, write] of draft.writes.entries()) {
    if (write.kind === "openTurn" && write.record.id === id) {
      return void (draft.writes[index] = { ...write, record: { ...write.record, ...changes } });
    }
    if (write.kind === "updateTurn" && write.id === id) {
      return void (draft.writes[index] = { ...write, changes: { ...write.changes, ...changes } });
    }
  }
  draft.writes.push({ kind: "updateTurn", id, changes });
}

/** Marks a row that is about to be inserted as the turn's own, and its last so far. */
export function asRowOfTurn(draft: Draft, id: string, row: NewRow): NewRow {
  updateTurn(draft, id, { lastSeq: draft.lastSeq + 1 });
  return { ...row, turnId: id };
}

/** The rows that the draft adds to the turn. */
export function rowsOfTurn({ writes }: Draft, id: string): MessageRecord[] {
  return writes.flatMap((write) =>
    write.kind === "insert" ? write.records.filter((row) => row.turnId === id) : [],
  );
}

/** A turn that was waiting is done once none of its calls is open, whoever answered them. */
export function endWaitIfAnswered(draft: Draft): void {
  if (draft.history.openCalls.length === 0) setWaitingTurn(draft, undefined);
}

export function setWaitingTurn(draft: Draft, id: string | undefined): void {
  const { waitingTurnId } = draft.state;
  if (waitingTurnId === id) return;
  if (waitingTurnId) updateTurn(draft, waitingTurnId, { status: "done" });
  draft.patch({ waitingTurnId: id });
}

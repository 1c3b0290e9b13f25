import type { Committer, Transition } from "../conversation/committer.ts";
import type { Draft } from "../conversation/rules/draft.ts";
import type { Snapshot } from "../conversation/rules/snapshot.ts";
import { selectCompactions } from "../storage/queries/ledger.ts";
import { selectTurn } from "../storage/queries/turns.ts";
import type { Sql } from "../storage/storage.ts";
import { endTurn, holdsTurn, liveTurn } from "../turn/rules/turn-lease.ts";
import { readRows } from "./restore-plan.ts";
import { revertEdit, type EditRecord } from "./rules/edit.ts";
import { RecoverFirst, restoreThinking, setAsideUnanswered } from "./rules/roll-back.ts";
import { storeHeldInput } from "../turn/held-input.ts";

/** Ends the turn that holds the lease, and undoes all that it did since its last reply or tool result. */
export async function rollBackTurn(
  db: Sql,
  draft: Draft,
  status: "failed" | "stopped",
  error: string | null,
): Promise<void> {
  const { id, editing } = draft.state.turn!;
  setAsideUnanswered(draft);
  if (editing) await rollBackEdit(db, draft, id);
  restoreThinking(draft);
  endTurn(draft, status, { error });
}

/** Does what a turn whose process died has left undone: stores its input, or rolls back its edit. */
export function recoverInterruptedTurn(committer: Committer, id: string): Promise<void> {
  return committer.transact(id, async (draft, db) => {
    if (!draft.state.turn || liveTurn(draft.state, draft.now)) return;
    if (!draft.state.turn.editing) return storeHeldInput(db, draft);
    await rollBackTurn(db, draft, "failed", "It was interrupted, and its edit was rolled back.");
  });
}

/** The recovery is a commit of its own, so that the transition reads the archive as it then is. */
export async function afterRecovery<T>(
  committer: Committer,
  id: string,
  transition: Transition<T>,
): Promise<T> {
  for (;;) {
    try {
      return await committer.transact(id, transition);
    } catch (error) {
      if (!(error instanceof RecoverFirst)) throw error;
    }
    await recoverInterruptedTurn(committer, id);
  }
}

/** A snapshot that holds no edit which may yet be rolled back. A copy of one could never roll it back. */
export async function readBetweenEdits(committer: Committer, id: string): Promise<Snapshot> {
  for (let polls = 0; ; polls++) {
    const snapshot = await committer.read(id);
    if (!snapshot.state.turn?.editing) return snapshot;
    if (holdsTurn(snapshot.conversation!, committer.db.now())) await committer.nextChange(id, polls);
    else await recoverInterruptedTurn(committer, id);
  }
}

/** Undoes a turn's edit. It needs only what is stored, so any process can do it. */
async function rollBackEdit(db: Sql, draft: Draft, turnId: string): Promise<void> {
  const replaced = JSON.parse((await selectTurn(db, draft.id, turnId))!.replaced!) as EditRecord;
  const { from, through, atSeq, undone } = replaced;
  const ledger = undone.length > 0 ? await selectCompactions(db, draft.id) : [];
  const watermark = ledger.findLast(({ id }) => undone.includes(id))?.watermark;
  const rows = await readRows(
    db,
    draft.id,
    { after: watermark ?? from - 1, before: through + 1, include: ["rewound"] },
    (record) => record.reason === "rewound" && record.leftAtSeq === atSeq,
  );
  revertEdit(draft, replaced, ledger, rows);
}

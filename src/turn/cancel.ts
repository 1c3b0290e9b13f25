import type { Draft } from "../conversation/rules/draft.ts";
import { rollBackTurn } from "../rewind/roll-back.ts";
import { survivesStop } from "../rewind/rules/roll-back.ts";
import type { Runtime } from "../runtime/runtime.ts";
import { selectTurn } from "../storage/queries/turns.ts";
import type { Sql } from "../storage/storage.ts";
import { createConversationFor, endQueuedTurn } from "./rules/queued-turn.ts";
import { steeringOf } from "./rules/steering.ts";
import { endTurn, liveTurn, updateLease } from "./rules/turn-lease.ts";
import { storeHeldInput } from "./held-input.ts";

/** Stops the turn with this id, or else the conversation's current one. Resolves to whether there was one. */
export async function cancel({ committer, leases }: Runtime, id: string, turnId?: string): Promise<boolean> {
  const found = await committer.transact(id, (draft, db) =>
    turnId === undefined || turnId === draft.state.turn?.id
      ? stopCurrentTurn(db, draft)
      : takeBack(db, draft, turnId),
  );
  if (found) await leases.notify(id);
  return found;
}

/** Ends the turn that holds the lease as stopped, with no more of a reply than it has stored. */
export async function endAsStopped(db: Sql, draft: Draft): Promise<void> {
  await storeHeldInput(db, draft);
  if (survivesStop(draft.state.turn!)) endTurn(draft, "stopped");
  else await rollBackTurn(db, draft, "stopped", null);
}

async function stopCurrentTurn(db: Sql, draft: Draft): Promise<boolean> {
  const { turn } = draft.state;
  if (!turn) return false;
  // No process is left to see the request, and a worker would resume the turn.
  if (!liveTurn(draft.state, draft.now)) await endAsStopped(db, draft);
  else if (!turn.cancelled) updateLease(draft, { cancelled: true });
  return true;
}

async function takeBack(db: Sql, draft: Draft, turnId: string): Promise<boolean> {
  const turn = await selectTurn(db, draft.id, turnId);
  if (turn?.status !== "queued" || steeringOf(draft.state, turnId)?.seq !== undefined) return false;
  createConversationFor(draft, turn);
  endQueuedTurn(draft, turnId, "stopped");
  return true;
}

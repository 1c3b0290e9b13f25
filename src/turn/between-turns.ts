import type { Transition } from "../conversation/committer.ts";
import type { Snapshot } from "../conversation/rules/snapshot.ts";
import { TidemarkError } from "../errors.ts";
import { afterRecovery } from "../rewind/roll-back.ts";
import { ownTurns } from "../runtime/own-turns.ts";
import type { Runtime } from "../runtime/runtime.ts";
import { TurnInProgress } from "./rules/turn-lease.ts";

/**
 * Commits a transition that cannot run beside a turn. Calls that must wait go in the order of their arrival,
 * and an urgent one goes ahead of them.
 */
export async function betweenTurns<T>(
  { committer, arrivals, waitMs }: Runtime,
  id: string,
  transition: Transition<T>,
  { signal, isUrgent = false }: { signal?: AbortSignal; isUrgent?: boolean } = {},
): Promise<T> {
  const deadline = performance.now() + waitMs;
  if (ownTurns().length > 0) assertNotOwnTurn(await committer.read(id));
  signal?.throwIfAborted();
  const queued = isUrgent ? undefined : arrivals.acquire(id, signal);
  if (queued) await queued;
  try {
    for (let polls = 0; ; polls++) {
      try {
        return await afterRecovery(committer, id, transition);
      } catch (error) {
        if (!(error instanceof TurnInProgress)) throw error;
      }
      if (performance.now() >= deadline) throw busy(waitMs);
      await committer.nextChange(id, polls);
      signal?.throwIfAborted();
    }
  } finally {
    if (!isUrgent) arrivals.release(id);
  }
}

function assertNotOwnTurn({ state }: Snapshot): void {
  if (!ownTurns().some(({ token }) => token === state.turn?.token)) return;
  throw new TidemarkError(
    "reentrant_write",
    "A tool tried to write to the conversation whose turn is running it, and would wait for itself. " +
      "Return the content as the tool's result, or write after the turn.",
  );
}

export function busy(waitMs: number): TidemarkError {
  return new TidemarkError(
    "busy",
    `Another turn kept this conversation for longer than \`waitMs\` (${waitMs} ms). Try again, or cancel() it.`,
  );
}

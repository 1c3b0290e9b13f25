import type { ConversationIdentity } from "../anthropic/api.ts";
import type { Committer } from "../conversation/committer.ts";
import type { Draft } from "../conversation/rules/draft.ts";
import { rollBackTurn } from "../rewind/roll-back.ts";
import { identityOf } from "../runtime/runtime.ts";
import { selectQueue } from "../storage/queries/queue.ts";
import { selectInput, selectTurn, selectTurnWithSameKey } from "../storage/queries/turns.ts";
import type { TurnRecord } from "../storage/records.ts";
import type { Sql } from "../storage/storage.ts";
import { endAsStopped } from "../turn/cancel.ts";
import { parseInput } from "../turn/rules/queued-input.ts";
import {
  addWithoutReply,
  canStartQueued,
  createConversationFor,
  endQueuedTurn,
  isForeign,
} from "../turn/rules/queued-turn.ts";
import { liveTurn } from "../turn/rules/turn-lease.ts";
import { optionsOf } from "../turn/rules/turn-options.ts";
import { updateTurn, keyColumns } from "../turn/rules/turn-record.ts";
import { holdsKey } from "../turn/earlier-turn.ts";

/** When a worker gives up on a turn. */
export interface Patience {
  readonly maxAttempts: number;
  readonly maxAgeMs: number;
}

/** A turn that needs the API and the application's code. */
export interface Job {
  readonly turn: TurnRecord;
  readonly identity: ConversationIdentity;
}

/** Finds a conversation's next turn for a worker. One that needs no request is ended here, and that is the result. */
export function nextJob(
  committer: Committer,
  id: string,
  patience: Patience,
): Promise<Job | "finished" | "failed" | undefined> {
  return committer.transact(id, (draft, db) => {
    if (liveTurn(draft.state, draft.now)) return undefined;
    return draft.state.turn ? interruptedJob(db, draft, patience) : queuedJob(db, draft, patience);
  });
}

/** Adds a queued message that wants no reply to the history, unless it must wait for something. */
export function addIfNext(committer: Committer, id: string, turnId: string): Promise<void> {
  return committer.transact(id, async (draft, db) => {
    const [turn] = canStartQueued(draft) ? await selectQueue(db, id, 1) : [];
    if (turn?.id === turnId && !isForeign(turn, draft)) await addToHistory(db, draft, turn);
  });
}

/** A turn that cannot even be started uses up its attempts too, or it would hold up its queue for ever. */
export function recordFailedStart(
  committer: Committer,
  { turn, identity }: Job,
  error: string,
): Promise<void> {
  return committer.transact(identity.id, async (draft, db) => {
    const now = await selectTurn(db, draft.id, turn.id);
    if (now?.finishedAt !== null || now.attempts !== turn.attempts) return;
    if (liveTurn(draft.state, draft.now)?.id !== turn.id) {
      updateTurn(draft, turn.id, { attempts: turn.attempts + 1, error });
    }
  });
}

async function interruptedJob(
  db: Sql,
  draft: Draft,
  { maxAttempts, maxAgeMs }: Patience,
): Promise<Job | "finished" | "failed"> {
  const lease = draft.state.turn!;
  if (lease.cancelled) {
    await endAsStopped(db, draft);
    return "finished";
  }
  const turn = (await selectTurn(db, draft.id, lease.id))!;
  const isTooOld = draft.now - Math.max(lease.expiresAt, turn.createdAt) > maxAgeMs;
  if (!isTooOld && turn.attempts < maxAttempts) return { turn, identity: identityOf(draft) };
  const error = isTooOld ? "It was interrupted for longer than `maxAgeMs`." : outOfAttempts(turn);
  await rollBackTurn(db, draft, "failed", error);
  return "failed";
}

async function queuedJob(
  db: Sql,
  draft: Draft,
  { maxAttempts }: Patience,
): Promise<Job | "finished" | "failed" | undefined> {
  if (!canStartQueued(draft)) {
    // Any commit records that calls are pending, and workers then pass the conversation over.
    draft.touch();
    return undefined;
  }
  const [turn] = await selectQueue(db, draft.id, 1);
  if (!turn) return undefined;
  createConversationFor(draft, turn);
  const isOwn = !isForeign(turn, draft);
  if (!isOwn || turn.attempts >= maxAttempts) {
    endQueuedTurn(draft, turn.id, "failed", isOwn ? outOfAttempts(turn) : "It was queued by another owner.");
    return "failed";
  }
  // A `send` cannot see a turn that is queued in a transaction which is still open.
  const twin = await selectTurnWithSameKey(db, draft.id, turn);
  if (twin?.inputSeq && (await holdsKey(db, draft, twin))) {
    endQueuedTurn(draft, turn.id, "stopped", `Turn ${twin.id} has its key, and ran first.`);
    updateTurn(draft, turn.id, keyColumns(undefined));
    return "finished";
  }
  if (!optionsOf(turn).noReply) return { turn, identity: identityOf(draft) };
  await addToHistory(db, draft, turn);
  return "finished";
}

async function addToHistory(db: Sql, draft: Draft, turn: TurnRecord): Promise<void> {
  addWithoutReply(draft, turn.id, parseInput((await selectInput(db, draft.id, turn.id))!));
}

function outOfAttempts({ attempts, error }: TurnRecord): string {
  return `It did not finish in ${attempts} attempt(s). ${error ?? "The last was interrupted."}`;
}

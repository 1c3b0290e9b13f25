import { randomUUID } from "node:crypto";
import { parseFlags } from "../conversation/codec.ts";
import { accountMismatch } from "../conversation/owner.ts";
import { adoptCodeSettings, type PlainParams } from "../conversation/rules/code-settings.ts";
import type { NewRow } from "../conversation/rules/draft.ts";
import { assertSameCall, type Key } from "../conversation/rules/keys.ts";
import { TidemarkError } from "../errors.ts";
import type { Runtime } from "../runtime/runtime.ts";
import { selectConversation } from "../storage/queries/conversations.ts";
import {
  insertQueued,
  selectQueueRefusal,
  type QueuedTurn,
  type QueueRefusal,
} from "../storage/queries/queue.ts";
import type { HostTransaction } from "../storage/sources.ts";
import { inputJson } from "../turn/rules/queued-input.ts";
import { queueFull } from "../turn/rules/queued-turn.ts";
import { laterThan } from "../turn/rules/turn-id.ts";
import { describeCode, optionsJson, type TurnCode } from "../turn/rules/turn-options.ts";
import { keyColumns } from "../turn/rules/turn-record.ts";
import { addIfNext } from "./next-job.ts";

/** One call of `enqueue`, with its arguments checked. */
export interface EnqueueCall extends TurnCode {
  readonly id: string;
  readonly input: NewRow;
  readonly key: Key | undefined;
  readonly wantsReply: boolean;
  /** What the handle sets over the store's params. The worker's store has the rest. */
  readonly handleParams: PlainParams | undefined;
}

/** Resolves to the id of the queued turn, or of the earlier one with its key. */
export async function enqueue(runtime: Runtime, call: EnqueueCall): Promise<string> {
  const { committer, enqueues, events } = runtime;
  const { db } = committer;
  const { id, codeSettings } = call;
  // Calls that are not awaited one by one keep their order too.
  await enqueues.acquire(id);
  try {
    if (!(await selectConversation(db, id))) {
      await committer.transact(id, (draft) => {
        adoptCodeSettings(draft, codeSettings);
        draft.touch();
      });
    }
    const turn = toQueuedTurn(runtime, call);
    if ((await db.execute([insertQueued(db.dialect, id, turn)], { repeatable: true })) === 0) {
      return earlierTurnId(call, await db.select(selectQueueRefusal(id, turn)));
    }
    if (!call.wantsReply) {
      // It is safely queued, so if this fails, a worker adds it.
      await addIfNext(committer, id, turn.id).catch((error: unknown) =>
        events.emit("error", { error, conversationId: id }),
      );
    }
    return turn.id;
  } finally {
    enqueues.release(id);
  }
}

/** The same insert, in the host's transaction. On a synchronous driver it is made before this returns. */
export async function enqueueIn(
  transaction: HostTransaction,
  runtime: Runtime,
  call: EnqueueCall,
): Promise<string> {
  const { dialect } = runtime.committer.db;
  const turn = toQueuedTurn(runtime, call);
  const inserted = dialect.runInHostTransaction(transaction, insertQueued(dialect, call.id, turn));
  // An `await` would let a synchronous transaction end before we have asked it why.
  if ((Array.isArray(inserted) ? inserted : await inserted).length > 0) return turn.id;
  return earlierTurnId(
    call,
    await dialect.runInHostTransaction(transaction, selectQueueRefusal(call.id, turn)),
  );
}

function toQueuedTurn({ committer, newTurnId }: Runtime, call: EnqueueCall): QueuedTurn {
  const { account, user, metadata } = call.codeSettings;
  const now = committer.db.now();
  return {
    id: laterThan(committer.cached(call.id)?.state.lastTurnId, newTurnId(now, randomUUID())),
    ...keyColumns(call.key),
    account,
    user,
    input: inputJson(call.input),
    options: optionsJson({
      ...(call.wantsReply ? describeCode(call, call.handleParams) : { noReply: true }),
      conversationMetadata: metadata ?? undefined,
    }),
    createdAt: now,
  };
}

/** The turn was not inserted. That is fine for a retry, and an error otherwise. */
function earlierTurnId({ key, codeSettings }: EnqueueCall, [refusal]: readonly QueueRefusal[]): string {
  const { ownId, foreignId, turnId, fingerprint, keyedFlags, keyedTurnId } = refusal!;
  if (ownId !== null) return ownId;
  if (foreignId !== null) throw accountMismatch(codeSettings);
  if (!key || (turnId ?? keyedFlags) === null) throw queueFull();
  assertSameCall(key, turnId === null ? parseFlags(keyedFlags).keyed?.fingerprint : fingerprint);
  const earlier = turnId ?? keyedTurnId;
  if (earlier !== null) return earlier;
  throw new TidemarkError(
    "key_conflict",
    "This key was used by release 0.1.0, which kept no turns. Use a new key.",
  );
}

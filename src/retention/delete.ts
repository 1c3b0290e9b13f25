import type { Runtime } from "../runtime/runtime.ts";
import { selectConversation } from "../storage/queries/conversations.ts";
import type { ConversationRecord } from "../storage/records.ts";
import { selectQueue } from "../storage/queries/queue.ts";
import { createConversationFor } from "../turn/rules/queued-turn.ts";

/** Returns whether there was such a conversation. A turn or a summary in flight finds its lease gone. */
export async function deleteConversation(runtime: Runtime, id: string): Promise<boolean> {
  const { committer } = runtime;
  for (;;) {
    const conversation = await selectConversation(committer.db, id);
    if (conversation) {
      if (await deleteIfUnchanged(runtime, conversation)) return true;
      continue;
    }
    // Turns may be queued for it all the same. It is created first, so that a worker cannot start one meanwhile.
    const [queued] = await selectQueue(committer.db, id, 1);
    if (!queued) return false;
    await committer.transact(id, (draft) => createConversationFor(draft, queued));
  }
}

export async function deleteIfUnchanged(
  { committer, leases }: Runtime,
  conversation: ConversationRecord,
): Promise<boolean> {
  if (!(await committer.commitRowOnly(conversation, {}, [{ kind: "erase" }]))) return false;
  await leases.notify(conversation.id);
  return true;
}

import type { Committer } from "../conversation/committer.ts";
import { selectConversations } from "../storage/queries/conversations.ts";
import { deleteAbandonedEvents } from "../storage/queries/stream-events.ts";
import { CLOCK_SLACK_MS } from "../storage/records.ts";

/** Clears what a crash or a wrong clock left in conversations that no one writes to. */
export async function tidyUp(committer: Committer): Promise<void> {
  const { db } = committer;
  await deleteAbandonedEvents(db);
  // These would look as if they were not due yet. Any transaction corrects that.
  for (let page; (page = await dueInTheFuture(committer)).length > 0;) {
    for (const { id } of page) await committer.visit(id, () => committer.transact(id, () => {}));
  }
}

function dueInTheFuture({ db }: Committer): Promise<{ id: string }[]> {
  const after = { dueAt: db.now(), id: "", createdAt: 0, updatedAt: 0 };
  return selectConversations(
    db,
    { writtenAfter: db.now() + CLOCK_SLACK_MS },
    { order: "due", after, limit: 100 },
  );
}

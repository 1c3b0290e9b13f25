import type { Runtime } from "../runtime/runtime.ts";
import { countRows } from "../storage/queries/archive.ts";
import {
  selectConversation,
  selectConversations,
  type OwnerFilter,
} from "../storage/queries/conversations.ts";
import { selectQueuedBy } from "../storage/queries/queue.ts";
import { removeUserFromUsage } from "../storage/queries/usage.ts";
import { cancel } from "../turn/cancel.ts";
import { deleteIfUnchanged } from "./delete.ts";
import { pruneArchive, ROWS_PER_STEP, startReport, type PruneReport } from "./prune.ts";

export interface EraseOptions extends OwnerFilter {
  signal?: AbortSignal | undefined;
  onProgress?: ((report: Readonly<PruneReport>) => unknown) | undefined;
}

const PAGE_ROWS = 100;

/** Each step looks up what is left, so after a kill the same call simply goes on. */
export async function erase(runtime: Runtime, options: EraseOptions): Promise<PruneReport> {
  const { db } = runtime.committer;
  const owner = { account: options.account, user: options.user };
  const { report, advance } = startReport(runtime, options);
  if (!advance(0)) return report;

  // The queue goes first. Taking a turn back creates its conversation, if that was waiting for a worker.
  while ((await takeBackQueued(runtime, owner)) > 0) if (!advance(0)) return report;

  for (
    let page;
    (page = await selectConversations(db, owner, { order: "id", limit: PAGE_ROWS })).length > 0;
  ) {
    for (const listed of page) {
      const { id } = listed;
      for await (const count of listed.lastSeq > ROWS_PER_STEP
        ? pruneArchive(runtime, id, Infinity, false)
        : []) {
        if (!advance(count)) return report;
      }
      const messages = await countRows(db, id);
      const conversation = await selectConversation(db, id);
      const isStillTheirs = conversation?.account === listed.account && conversation.user === listed.user;
      if (!isStillTheirs || !(await deleteIfUnchanged(runtime, conversation))) continue;
      report.conversations++;
      if (!advance(messages)) return report;
    }
  }
  while ((await removeUserFromUsage(db, owner, ROWS_PER_STEP)) > 0) if (!advance(0)) break;
  return report;
}

/** Returns how many it took back. One that has joined a running turn cannot be, and goes with its conversation. */
async function takeBackQueued(runtime: Runtime, owner: OwnerFilter): Promise<number> {
  let count = 0;
  for (const { id, turnId } of await selectQueuedBy(runtime.committer.db, owner, ROWS_PER_STEP)) {
    if (await cancel(runtime, id, turnId)) count++;
  }
  return count;
}

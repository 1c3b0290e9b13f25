import { randomUUID } from "node:crypto";
import { parseState } from "../conversation/codec.ts";
import type { Runtime } from "../runtime/runtime.ts";
import { countRows, selectOldest } from "../storage/queries/archive.ts";
import {
  scanConversations,
  selectConversation,
  type MetadataFilter,
  type OwnerFilter,
} from "../storage/queries/conversations.ts";
import type { ConversationRecord } from "../storage/records.ts";
import { holdsTurn } from "../turn/rules/turn-lease.ts";
import { recoverInterruptedTurn } from "../rewind/roll-back.ts";
import { deleteIfUnchanged } from "./delete.ts";
import { selectQueue } from "../storage/queries/queue.ts";
import { deleteAbandonedEvents } from "../storage/queries/stream-events.ts";

export interface PruneOptions extends OwnerFilter {
  /** Deletes whole conversations that have had no new message for this long. */
  idleMs?: number | undefined;
  /** Deletes archived rows that were written this long ago. An undo that needs them then fails. */
  archivedMs?: number | undefined;
  metadata?: MetadataFilter | undefined;
  dryRun?: boolean | undefined;
  signal?: AbortSignal | undefined;
  onProgress?: ((report: Readonly<PruneReport>) => unknown) | undefined;
}

export interface PruneReport {
  conversations: number;
  /** Those of the deleted conversations included. */
  messages: number;
  stopped: "done" | "aborted";
}

export const ROWS_PER_STEP = 1000;

export async function prune(runtime: Runtime, options: PruneOptions): Promise<PruneReport> {
  const { db } = runtime.committer;
  const { idleMs, archivedMs, metadata, account, user, dryRun = false } = options;
  const filter = { metadata, account, user };
  const now = db.now();
  const idleSince = idleMs === undefined ? undefined : now - idleMs;
  const isIdle = async (conversation: ConversationRecord): Promise<boolean> =>
    conversation.updatedAt <= (idleSince ?? -Infinity) &&
    !holdsTurn(conversation, db.now()) &&
    (await selectQueue(db, conversation.id)).every(({ createdAt }) => createdAt <= idleSince!);

  const { report, advance } = startReport(runtime, options);
  if (!advance(0)) return report;
  if (!dryRun) await deleteAbandonedEvents(db);

  for await (const conversation of idleSince === undefined
    ? []
    : scanConversations(db, { ...filter, idleSince }, "id")) {
    const messages = await countRows(db, conversation.id);
    // The commit fails if the conversation has come back to life since it was read.
    if (!(await isIdle(conversation)) || !(dryRun || (await deleteIfUnchanged(runtime, conversation)))) {
      continue;
    }
    report.conversations++;
    if (!advance(messages)) return report;
  }
  if (archivedMs === undefined) return report;
  for await (const conversation of scanConversations(
    db,
    { ...filter, archivedBefore: now - archivedMs },
    "id",
  )) {
    if (dryRun && (await isIdle(conversation))) continue;
    for await (const count of pruneArchive(runtime, conversation.id, now - archivedMs, dryRun)) {
      if (!advance(count)) return report;
    }
  }
  return report;
}

/** `advance` counts the messages of one step, and returns whether to take another. */
export function startReport(
  runtime: Runtime,
  { signal, onProgress }: Pick<PruneOptions, "signal" | "onProgress">,
): { report: PruneReport; advance: (messages: number) => boolean } {
  const report: PruneReport = { conversations: 0, messages: 0, stopped: "done" };
  const advance = (messages: number): boolean => {
    report.messages += messages;
    runtime.events.guard(() => onProgress?.(report));
    if (signal?.aborted || runtime.activity.closing.aborted) report.stopped = "aborted";
    return report.stopped === "done";
  };
  return { report, advance };
}

/** Deletes the oldest archived rows a step at a time, and yields how many. */
export async function* pruneArchive(
  { committer }: Runtime,
  id: string,
  cutoff: number,
  dryRun: boolean,
): AsyncGenerator<number> {
  const { db } = committer;
  for (let after = 0; ;) {
    const conversation = await selectConversation(db, id);
    const oldest = await selectOldest(db, id, after, ROWS_PER_STEP);
    const firstKept = oldest.findIndex((row) => row.createdAt > cutoff);
    const rows = firstKept < 0 ? oldest : oldest.slice(0, firstKept);
    if (!conversation || rows.length === 0) return;

    const through = rows.at(-1)!.seq;
    const before = parseState(conversation.state);
    // An edit has rows in the archive that it will want back if it fails.
    if (before.turn?.editing) {
      if (dryRun || holdsTurn(conversation, db.now())) return;
      await recoverInterruptedTurn(committer, id);
      continue;
    }
    const prunedThrough = rows.findLast((row) => row.reason === "summarized")?.seq ?? before.prunedThrough;
    const state = JSON.stringify({ ...before, prunedThrough, gaps: (before.gaps ?? 0) + rows.length });
    // A new epoch tells an export in progress that rows have gone from under it.
    if (
      !dryRun &&
      !(await committer.commitRowOnly(conversation, { state, epoch: randomUUID() }, [
        { kind: "prune", through },
      ]))
    ) {
      continue;
    }
    after = through;
    yield rows.length;
  }
}

import { sql } from "drizzle-orm";
import type { UsageRecord, Ownership } from "../records.ts";
import type { Sql } from "../storage.ts";
import { usageInsert } from "./usage.ts";

/** A summary that has been submitted in a batch and not yet collected. */
export interface BatchItem extends Ownership {
  readonly compactionId: string;
  /** Null once the conversation has been deleted. */
  readonly conversationId: string | null;
}

export interface OpenBatch {
  readonly id: string;
  /** Any conversation in it, whose client can read it. */
  readonly conversationId: string | null;
  readonly workspaceId: string | null;
  readonly createdAt: number;
}

export async function insertBatch(
  db: Sql,
  batch: Omit<OpenBatch, "conversationId">,
  items: readonly Omit<BatchItem, "conversationId">[],
): Promise<void> {
  // The id comes from the ledger, so a conversation that has just been deleted does not get it back, nor its user.
  const rows = items.map(
    ({
      compactionId,
      account,
      user,
    }) => sql`(${compactionId}, (select conversation_id from tidemark_compactions where id = ${compactionId}),
      ${account}, (select ${user} from tidemark_compactions where id = ${compactionId}), ${batch.id}, ${batch.workspaceId}, ${db.dialect.time(batch.createdAt)})`,
  );
  const insert = sql`
    insert into tidemark_batch_items (compaction_id, conversation_id, account, user_id, batch_id, workspace_id, created_at)
    values ${sql.join(rows, sql`, `)} on conflict do nothing`;
  await db.execute([insert], { repeatable: true });
}

export function selectOpenBatches(db: Sql): Promise<OpenBatch[]> {
  return db.select(sql`
    select batch_id as id, max(conversation_id) as "conversationId", max(workspace_id) as "workspaceId",
      ${db.dialect.millis(sql`min(created_at)`)} as "createdAt"
    from tidemark_batch_items group by batch_id order by min(created_at)`);
}

export function selectBatchItems(db: Sql, batchId: string): Promise<BatchItem[]> {
  return db.select(sql`
    select compaction_id as "compactionId", conversation_id as "conversationId", account, user_id as "user"
    from tidemark_batch_items where batch_id = ${batchId}`);
}

/**
 * Closes an item whose summary came too late. If several sweeps collect it, only one records its usage and
 * gets true.
 */
export async function closeLateItem(
  db: Sql,
  compactionId: string,
  usage: UsageRecord | undefined,
): Promise<boolean> {
  const item = sql`from tidemark_batch_items where compaction_id = ${compactionId}`;
  const statements = [
    db.dialect.locking(sql`select 1 ${item}`),
    ...(usage
      ? [sql`${usageInsert(db.dialect, { id: sql`conversation_id`, user: sql`user_id` }, usage)} ${item}`]
      : []),
    sql`delete ${item} returning 1`,
  ];
  return (await db.execute(statements, { repeatable: true })) > 0;
}

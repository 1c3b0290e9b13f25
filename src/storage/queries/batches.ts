import { sql } from "drizzle-orm";
import type { UsageRecord } from "../records.ts";
import type { Sql } from "../storage.ts";
import { usageInsert } from "./usage.ts";

/** A summary that has been submitted in a batch and not yet collected. */
export interface BatchItem {
  readonly compactionId: string;
  /** Null once the conversation has been deleted. */
  readonly conversationId: string | null;
  readonly account: string | null;
}

export interface OpenBatch {
  readonly id: string;
  /** Any conversation in it, whose client can read it. */
  readonly conversationId: string | null;
  readonly workspaceId: string | null;
  readonly createdAt: number;
}

export function insertBatch(
  db: Sql,
  batch: Omit<OpenBatch, "conversationId">,
  items: readonly BatchItem[],
): Promise<void> {
  const rows = items.map(
    (item) =>
      sql`(${item.compactionId}, ${item.conversationId}, ${item.account}, ${batch.id}, ${batch.workspaceId}, ${db.dialect.time(batch.createdAt)})`,
  );
  return db.execute([
    sql`insert into tidemark_batch_items (compaction_id, conversation_id, account, batch_id, workspace_id, created_at)
        values ${sql.join(rows, sql`, `)}`,
  ]);
}

export function selectOpenBatches(db: Sql): Promise<OpenBatch[]> {
  return db.select(sql`
    select batch_id as id, max(conversation_id) as "conversationId", max(workspace_id) as "workspaceId",
      ${db.dialect.millis(sql`min(created_at)`)} as "createdAt"
    from tidemark_batch_items group by batch_id order by min(created_at)`);
}

export function selectBatchItems(db: Sql, batchId: string): Promise<BatchItem[]> {
  return db.select(sql`
    select compaction_id as "compactionId", conversation_id as "conversationId", account
    from tidemark_batch_items where batch_id = ${batchId}`);
}

/** Closes an item whose summary came too late. Of any number of collectors, one bills it. */
export function closeLateItem(db: Sql, compactionId: string, usage: UsageRecord | undefined): Promise<void> {
  const item = sql`compaction_id = ${compactionId}`;
  return db.execute([
    db.dialect.locking(sql`select 1 from tidemark_batch_items where ${item}`),
    ...(usage
      ? [sql`${usageInsert(db.dialect, sql`conversation_id`, usage)} from tidemark_batch_items where ${item}`]
      : []),
    sql`delete from tidemark_batch_items where ${item}`,
  ]);
}

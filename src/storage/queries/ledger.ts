import { sql } from "drizzle-orm";
import type { CompactionRecord } from "../records.ts";
import type { Sql } from "../storage.ts";

/** A conversation's attempts, oldest first. */
export function selectCompactions(db: Sql, id: string): Promise<CompactionRecord[]> {
  const { dialect } = db;
  return db.select(sql`
    select id, attempt, watermark, status, "trigger", error,
      tokens_before as "tokensBefore", tokens_after as "tokensAfter",
      block, coverage, dropped_media as "droppedMedia",
      swapped_at_seq as "swappedAtSeq", undone_at_seq as "undoneAtSeq",
      ${dialect.millis(sql`created_at`)} as "createdAt", ${dialect.millis(sql`finished_at`)} as "finishedAt"
    from tidemark_compactions where conversation_id = ${id} order by attempt`);
}

import { sql, type SQL } from "drizzle-orm";
import type { Write } from "../records.ts";

const COLUMNS = sql.raw(
  "conversation_id, seq, role, content, extra, metadata, marks, reply, key, created_at",
);

/** Rows move between the two tables inside the database, without passing through this process. */
export function archiveStatements(id: string, write: Write & { kind: "archive" }): SQL[] {
  const range = sql`conversation_id = ${id} and seq between ${write.from} and ${write.through}`;
  return [
    sql`insert into tidemark_archive (${COLUMNS}, reason, compaction_id, left_at_seq)
        select ${COLUMNS}, ${write.reason}, ${write.compactionId}, ${write.atSeq}
        from tidemark_messages where ${range} and seq not in ${[0, ...write.except]}`,
    sql`delete from tidemark_messages where ${range}`,
  ];
}

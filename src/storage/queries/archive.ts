import { sql } from "drizzle-orm";
import type { ArchiveReason } from "../records.ts";
import type { Sql } from "../storage.ts";
import { asNumber } from "./fragments.ts";

/** The first archived rows of a conversation, without their content. */
export function selectOldest(
  db: Sql,
  id: string,
  after: number,
  limit: number,
): Promise<{ seq: number; reason: ArchiveReason; createdAt: number }[]> {
  return db.select(sql`
    select seq, reason, ${db.dialect.millis(sql`created_at`)} as "createdAt"
    from tidemark_archive where conversation_id = ${id} and seq > ${after} order by seq limit ${limit}`);
}

export async function countRows(db: Sql, id: string): Promise<number> {
  const count = (table: string): unknown =>
    sql`(select count(*) from ${sql.raw(table)} where conversation_id = ${id} and seq > 0)`;
  const [row] = await db.select<{ total: number }>(
    sql`select ${asNumber(sql`${count("tidemark_messages")} + ${count("tidemark_archive")}`)} as total`,
  );
  return row!.total;
}

/** Conversation ids that appear in other tables but have no conversation row. A queued turn may come before its conversation. */
export async function selectStrayIds(db: Sql): Promise<{ id: string; table: string }[]> {
  const strays = ["tidemark_messages", "tidemark_archive", "tidemark_compactions", "tidemark_turns"].map(
    (table) => sql`
      select id, ${sql.raw(`'${table}'`)} as "table" from (select distinct conversation_id as id from ${sql.raw(table)}
        ${table === "tidemark_turns" ? sql`where status <> 'queued'` : undefined}) as used
      where not exists (select 1 from tidemark_conversations as c where c.id = used.id)`,
  );
  return db.select(sql.join(strays, sql` union all `));
}

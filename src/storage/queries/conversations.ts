import { sql } from "drizzle-orm";
import type { Sql } from "../storage.ts";

export async function selectSettings(db: Sql, hash: string): Promise<string | undefined> {
  const [row] = await db.select<{ json: string }>(
    sql`select "json" from tidemark_settings where hash = ${hash}`,
  );
  return row?.json;
}

export function selectStates(db: Sql, ids: readonly string[]): Promise<{ id: string; state: string }[]> {
  return db.select(sql`select id, state from tidemark_conversations where ${db.dialect.oneOf(sql`id`, ids)}`);
}

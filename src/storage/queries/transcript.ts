import { sql, type SQL } from "drizzle-orm";
import type { ArchiveReason, Role, TranscriptRecord } from "../records.ts";
import type { Sql } from "../storage.ts";
import { allOf } from "./fragments.ts";

export interface RowQuery {
  readonly after?: number | undefined;
  readonly before?: number | undefined;
  readonly seqs?: readonly number[] | undefined;
  readonly role?: Role | undefined;
  readonly turnId?: string | undefined;
  readonly messageId?: string | undefined;
  /** Live and summarized rows are always included. */
  readonly include?: readonly ArchiveReason[] | undefined;
  readonly order?: "asc" | "desc" | undefined;
  readonly limit: number;
}

const PAGE_ROWS = 500;

/** Rows from both tables in one statement, so that a swap cannot make one appear twice or not at all. */
export function selectRows(db: Sql, id: string, query: RowQuery): Promise<TranscriptRecord[]> {
  const { after = 0, before, seqs, role, turnId, messageId, include = [], order = "asc", limit } = query;
  const matches = allOf(
    sql`conversation_id = ${id}`,
    // Given a range as well, SQLite would scan the conversation instead of looking these up.
    seqs ? sql`seq in ${seqs.filter((seq) => seq > 0)}` : sql`seq > ${after}`,
    before !== undefined && sql`seq < ${before}`,
    role && sql`role = ${role}`,
    turnId !== undefined && sql`turn_id = ${turnId}`,
    messageId !== undefined && sql`message_id = ${messageId}`,
  );
  const page = sql`order by seq ${sql.raw(order)} limit ${limit}`;
  const from = (table: string, where: SQL, departure: SQL): SQL => sql`
    select * from (
      select seq, role, content, extra, marks as flags, reply, key, turn_id as "turnId", message_id as "messageId", metadata,
        ${db.dialect.millis(sql`created_at`)} as "createdAt", ${departure}
      from ${sql.raw(table)} where ${where} ${page}
    ) as ${sql.raw(`${table}_page`)}`;

  const archived = sql`${matches} and reason in ${["summarized", ...include]}`;
  return db.select(sql`
    ${from("tidemark_archive", archived, sql`reason, compaction_id as "compactionId", left_at_seq as "leftAtSeq"`)}
    union all
    ${from("tidemark_messages", matches, sql`null, null, cast(null as integer)`)}
    order by seq ${sql.raw(order)} limit ${limit}`);
}

/** The row at a seq, whether or not it has been set aside. */
export async function selectRow(db: Sql, id: string, seq: number): Promise<TranscriptRecord | undefined> {
  return (await selectRows(db, id, { seqs: [seq], include: ["rewound", "failed"], limit: 1 }))[0];
}

/** Every matching row, read a page at a time. `pageRows` is the size of the first page. */
export async function* scanRows(
  db: Sql,
  id: string,
  query: Omit<RowQuery, "limit">,
  pageRows = PAGE_ROWS,
): AsyncGenerator<TranscriptRecord[]> {
  let limit = Math.min(pageRows, PAGE_ROWS);
  for (let cursor = {}; ; limit = Math.min(limit * 4, PAGE_ROWS)) {
    const page = await selectRows(db, id, { ...query, ...cursor, limit });
    if (page.length > 0) yield page;
    if (page.length < limit) return;
    cursor = { [query.order === "desc" ? "before" : "after"]: page.at(-1)!.seq };
  }
}

import { sql, type SQL } from "drizzle-orm";
import type { Dialect, SearchIndex } from "../storage.ts";
import { runInHostTransaction } from "./host-transaction.ts";

/**
 * Stored JSON as `jsonb`. One NUL or lone surrogate would fail the cast, and with it the whole query, so
 * those become U+FFFD. Escaped backslashes are respelled first, so that none is taken for the start of one.
 */
export function safeJsonb(text: SQL): SQL {
  const respelled = sql`replace(${text}, ${sql.raw(String.raw`E'\\\\', E'\\u005c'`)})`;
  return sql`regexp_replace(${respelled}, ${sql.raw(String.raw`E'\\\\u(0000|d[89a-f]..)', E'\\\\ufffd', 'g'`)})::jsonb`;
}

// The casts take terms as they are, with none of a text search configuration's parsing or stemming.
const search: SearchIndex = {
  add: (id, entries) => [
    sql`insert into tidemark_search (conversation_id, seq, terms, position)
        select ${id}, seq, array_to_tsvector(string_to_array(terms, ' ')),
          txid_current() * 1000 + row_number() over (order by seq)
        from json_to_recordset(${entries}::text::json) as given (seq integer, terms text)`,
  ],
  remove: (where) => [sql`delete from tidemark_search where ${where}`],
  matching: ({ all, or }) => ({
    from: sql`tidemark_search as s`,
    where: sql`s.terms @@ ${`(${all.map((term) => `'${term}'`).join(" & ")}) | '${or}'`}::text::tsquery`,
    entry: sql`s.position`,
  }),
};

export const POSTGRES: Dialect = {
  search,
  millis: (column) => sql`round(date_part('epoch', ${column}) * 1000)`,
  time: (millis) => sql`to_timestamp(${millis}::float8 / 1000)`,
  day: (column) => sql`to_char(${column} at time zone 'UTC', 'YYYY-MM-DD')`,
  locking: (query) => sql`${query} for update`,
  startsWith: (column, prefix) => sql`${column} like ${`${prefix.replace(/[\\%_]/g, "\\$&")}%`}`,
  oneOf: (column, values) => sql`${column} = any(${sql.param(values)}::text[])`,
  given: (rows) => sql`json_array_elements(${JSON.stringify(rows)}::text::json) as given (value)`,
  runInHostTransaction,
  lacksField: (column, key) =>
    sql`${safeJsonb(column)} ->> (${safeJsonb(sql`${JSON.stringify(key)}::text`)} #>> '{}') is null`,
  hasFields: (column, json) => sql`coalesce(${safeJsonb(column)}, '{}') @> ${safeJsonb(sql`${json}::text`)}`,
};

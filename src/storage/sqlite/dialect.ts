import { sql } from "drizzle-orm";
import type { Dialect, SearchIndex } from "../storage.ts";
import { runInHostTransaction } from "./host-transaction.ts";

const search: SearchIndex = {
  add: (id, entries) => [
    sql`insert into tidemark_search (conversation_id, seq) select ${id}, value ->> 'seq' from json_each(${entries})`,
    sql`insert into tidemark_search_terms (rowid, terms)
        select s.id, given.value ->> 'terms' from json_each(${entries}) as given
        cross join tidemark_search as s on s.conversation_id = ${id} and s.seq = given.value ->> 'seq'`,
  ],
  remove: (where) => [
    sql`delete from tidemark_search_terms where rowid in (select id from tidemark_search where ${where})`,
    sql`delete from tidemark_search where ${where}`,
  ],
  matching: ({ all, or }) => ({
    // A cross join keeps SQLite from turning the two around, which would run the match once for each row.
    from: sql`tidemark_search_terms cross join tidemark_search as s on s.id = tidemark_search_terms.rowid`,
    where: sql`tidemark_search_terms match ${`(${all.map((term) => `"${term}"`).join(" AND ")}) OR "${or}"`}`,
    entry: sql`tidemark_search_terms.rowid`,
  }),
};

export const SQLITE: Dialect = {
  search,
  millis: (column) => column,
  time: (millis) => sql`${millis}`,
  day: (column) => sql`date(${column} / 1000, 'unixepoch')`,
  // There is one writer at a time.
  locking: (query) => query,
  startsWith: (column, prefix) => sql`${column} >= ${prefix} and ${column} < ${prefix} || x'ff'`,
  oneOf: (column, values) => sql`${column} in (select value from json_each(${JSON.stringify(values)}))`,
  given: (rows) => sql`json_each(${JSON.stringify(rows)}) as given`,
  runInHostTransaction,
  lacksField: (column, key) =>
    sql`not exists (select 1 from json_each(${column}) where key = ${key} and type <> 'null')`,
  hasFields: (column, json) => sql`not exists (
    select 1 from json_each(${json}) as wanted where not exists (
      select 1 from json_each(${column}) as field
      where field.key = wanted.key and field.type = wanted.type and field.value is wanted.value))`,
};

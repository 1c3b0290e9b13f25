import { sql, type SQL } from "drizzle-orm";
import type { Dialect } from "../storage.ts";

/**
 * Stored JSON as `jsonb`. One NUL or lone surrogate would fail the cast, and with it the whole query, so
 * those become U+FFFD. Escaped backslashes are respelled first, so that none is taken for the start of one.
 */
export function safeJsonb(text: SQL): SQL {
  const respelled = sql`replace(${text}, ${sql.raw(String.raw`E'\\\\', E'\\u005c'`)})`;
  return sql`regexp_replace(${respelled}, ${sql.raw(String.raw`E'\\\\u(0000|d[89a-f]..)', E'\\\\ufffd', 'g'`)})::jsonb`;
}

export const POSTGRES: Dialect = {
  millis: (column) => sql`round(date_part('epoch', ${column}) * 1000)`,
  time: (millis) => sql`to_timestamp(${millis}::float8 / 1000)`,
  day: (column) => sql`to_char(${column} at time zone 'UTC', 'YYYY-MM-DD')`,
  locking: (query) => sql`${query} for update`,
  oneOf: (column, values) => sql`${column} = any(${sql.param(values)}::text[])`,
  hasFields: (column, json) => sql`coalesce(${safeJsonb(column)}, '{}') @> ${safeJsonb(sql`${json}::text`)}`,
};

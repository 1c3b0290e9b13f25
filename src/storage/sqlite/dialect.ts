import { sql } from "drizzle-orm";
import type { Dialect } from "../storage.ts";

export const SQLITE: Dialect = {
  millis: (column) => column,
  time: (millis) => sql`${millis}`,
  day: (column) => sql`date(${column} / 1000, 'unixepoch')`,
  // There is one writer at a time.
  locking: (query) => query,
  oneOf: (column, values) => sql`${column} in (select value from json_each(${JSON.stringify(values)}))`,
  hasFields: (column, json) => sql`not exists (
    select 1 from json_each(${json}) as wanted where not exists (
      select 1 from json_each(${column}) as field
      where field.key = wanted.key and field.type = wanted.type and field.value is wanted.value))`,
};

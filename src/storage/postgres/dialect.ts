import { sql } from "drizzle-orm";
import type { Dialect } from "../storage.ts";

export const POSTGRES: Dialect = {
  name: "postgres",
  millis: (column) => sql`round(date_part('epoch', ${column}) * 1000)`,
  time: (millis) => sql`to_timestamp(${millis}::float8 / 1000)`,
  oneOf: (column, values) => sql`${column} = any(${sql.param(values)}::text[])`,
};

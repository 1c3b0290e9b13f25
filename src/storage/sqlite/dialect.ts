import { sql } from "drizzle-orm";
import type { Dialect } from "../storage.ts";

export const SQLITE: Dialect = {
  name: "sqlite",
  millis: (column) => column,
  time: (millis) => sql`${millis}`,
  oneOf: (column, values) => sql`${column} in (select value from json_each(${JSON.stringify(values)}))`,
};

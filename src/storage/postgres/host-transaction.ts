import type { SQL } from "drizzle-orm";
import { PgDialect } from "drizzle-orm/pg-core";
import { rowsFromHost, wrongTransaction } from "../host-transaction.ts";
import type { HostTransaction } from "../sources.ts";
import { explainPostgresError } from "./errors.ts";

const compiler = new PgDialect();

export function runInHostTransaction<T>(transaction: HostTransaction, query: SQL): T[] | Promise<T[]> {
  // A Drizzle transaction has a `query` too, which is not a function.
  if ("query" in transaction && typeof transaction.query === "function") {
    const { sql: text, params } = compiler.sqlToQuery(query);
    return rowsFromHost(() => transaction.query(text, params as never[]), explainPostgresError);
  }
  if ("execute" in transaction) {
    return rowsFromHost(() => transaction.execute(query as never), explainPostgresError);
  }
  throw wrongTransaction("a pg client, a Drizzle transaction on PostgreSQL, or an object with `query`");
}

import type { Database } from "better-sqlite3";
import type { SQL } from "drizzle-orm";
import { SQLiteSyncDialect } from "drizzle-orm/sqlite-core";
import { rowsFromHost, wrongTransaction } from "../host-transaction.ts";
import type { HostTransaction } from "../sources.ts";
import { explainSqliteError } from "./errors.ts";

const compiler = new SQLiteSyncDialect();

export function runInHostTransaction<T>(transaction: HostTransaction, query: SQL): T[] | Promise<T[]> {
  const { sql: text, params } = compiler.sqlToQuery(query);
  const run = (statement: () => unknown): T[] | Promise<T[]> => rowsFromHost(statement, explainSqliteError);
  if ("prepare" in transaction) return run(() => (transaction as Database).prepare(text).all(params));
  if ("query" in transaction && typeof transaction.query === "function") {
    return run(() => transaction.query(text, params as never[]));
  }
  if ("all" in transaction) return run(() => transaction.all(query as never));
  throw wrongTransaction(
    "a better-sqlite3 Database, a Drizzle transaction on SQLite, or an object with `query`",
  );
}

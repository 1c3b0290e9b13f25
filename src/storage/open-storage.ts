import { TidemarkError } from "../errors.ts";
import type { DatabaseSource, PGlite, PgPool, SqliteDatabase } from "./sources.ts";
import type { Storage, StorageOptions } from "./storage.ts";

const POSTGRES_URL = /^postgres(?:ql)?:\/\//i;
/** Taken for a path, a mistyped URL would be quoted in an error, or become a file named after a password. */
const OTHER_URL = /:\/\/|^file:|\bpassword=|^[\w.-]+:[^\\/]+@/i;

/** Loads only the dialect that is used. */
export async function openStorage(database: DatabaseSource, options: StorageOptions): Promise<Storage> {
  if (isPostgres(database)) {
    return (await import("./postgres/open-postgres.ts")).openPostgres(
      database as string | PgPool | PGlite,
      options,
    );
  }
  if (isSqlite(database)) {
    return (await import("./sqlite/open-sqlite.ts")).openSqlite(database as string | SqliteDatabase, options);
  }
  throw new TidemarkError(
    "invalid_option",
    '`database` must be a path, ":memory:", a postgres:// URL, a better-sqlite3 Database, a pg Pool or a PGlite. ' +
      "With Drizzle, pass `db.$client`.",
  );
}

function isPostgres(database: DatabaseSource): boolean {
  return typeof database === "string"
    ? POSTGRES_URL.test(database)
    : "totalCount" in database || "isInTransaction" in database;
}

function isSqlite(database: DatabaseSource): boolean {
  return typeof database === "string"
    ? !OTHER_URL.test(database)
    : "inTransaction" in database && "prepare" in database;
}

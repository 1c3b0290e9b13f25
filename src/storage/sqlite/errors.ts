import { TidemarkError, type ErrorCode } from "../../errors.ts";
import { codeOf } from "../driver-code.ts";

const DISK_FULL = "Nothing of this call was stored. Free some space, then try again.";

/** By the start of SQLite's result code; the first match wins. */
const EXPLANATIONS: [prefix: string, code: ErrorCode, message: string][] = [
  ["SQLITE_NOTADB", "not_a_database", "The file is not a SQLite database. Check the `database` path."],
  ["SQLITE_CORRUPT", "not_a_database", "The database file is damaged. Restore it from a backup."],
  ["SQLITE_FULL", "disk_full", `The disk is full. ${DISK_FULL}`],
  [
    "SQLITE_IOERR_WRITE",
    "disk_full",
    `The database file could not be written; a quota may be used up. ${DISK_FULL}`,
  ],
  ["SQLITE_IOERR_SHMSIZE", "disk_full", `The disk is full. ${DISK_FULL}`],
  ["SQLITE_BUSY", "busy", "Another connection kept the database locked for longer than `waitMs`. Try again."],
  [
    "SQLITE_READONLY",
    "database_unavailable",
    "The database is read-only. Check the permissions on its file and folder.",
  ],
  [
    "SQLITE_CANTOPEN",
    "database_unavailable",
    "The database file cannot be opened. Check its path and permissions.",
  ],
];

export function isBusy(error: unknown): boolean {
  return codeOf(error).startsWith("SQLITE_BUSY");
}

/** SQLite's messages name tables and columns but never values, so they are safe to pass on. */
export function explainSqliteError(cause: unknown): TidemarkError {
  if (cause instanceof TidemarkError) return cause;
  const driverCode = codeOf(cause);
  const [, code = "database_error", message = `SQLite failed: ${(cause as Error).message}.`] =
    EXPLANATIONS.find(([prefix]) => driverCode.startsWith(prefix)) ?? [];
  return new TidemarkError(code, message, { cause, details: { driverCode } });
}

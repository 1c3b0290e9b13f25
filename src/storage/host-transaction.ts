import { TidemarkError } from "../errors.ts";

/** We never work inside the host's transaction: its rollback would take our acknowledged writes with it. */
export function hostTransaction(): TidemarkError {
  return new TidemarkError(
    "host_transaction",
    "The application kept a transaction open on the shared connection for longer than `waitMs`. " +
      "Call Tidemark outside your own transactions, or give it a connection of its own.",
  );
}

/** The rows in what a host's driver returned, now or later. Its failure is explained like one of our own. */
export function rowsFromHost<T>(
  run: () => unknown,
  explain: (error: unknown) => unknown,
): T[] | Promise<T[]> {
  const fail = (error: unknown): never => {
    // Drizzle wraps the driver's error in one that quotes the statement's values, and so the user's message.
    throw explain(error instanceof Error && !("code" in error) && error.cause ? error.cause : error);
  };
  let result: unknown;
  try {
    result = run();
  } catch (error) {
    fail(error);
  }
  const isLater = typeof (result as Partial<PromiseLike<unknown>> | undefined)?.then === "function";
  return isLater ? Promise.resolve(result).then(rowsIn<T>, fail) : rowsIn<T>(result);
}

export function wrongTransaction(expected: string): TidemarkError {
  return new TidemarkError("invalid_option", `\`tx\` does not fit this store's database. Pass ${expected}.`);
}

function rowsIn<T>(result: unknown): T[] {
  const rows = Array.isArray(result) ? result : (result as { rows?: unknown } | undefined)?.rows;
  if (Array.isArray(rows)) return rows as T[];
  throw new TidemarkError("invalid_option", "`tx.query` must return the rows, or an object with `rows`.");
}

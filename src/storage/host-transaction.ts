import { TidemarkError } from "../errors.ts";

/** We never work inside the host's transaction: its rollback would take our acknowledged writes with it. */
export function hostTransaction(): TidemarkError {
  return new TidemarkError(
    "host_transaction",
    "The application kept a transaction open on the shared connection for longer than `waitMs`. " +
      "Call Tidemark outside your own transactions, or give it a connection of its own.",
  );
}

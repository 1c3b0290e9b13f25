/** What went wrong, in a form that code can branch on. Codes are stable; messages are not. */
export type ErrorCode =
  | "invalid_option"
  | "invalid_message"
  | "limit_exceeded"
  | "duplicate_tool_call"
  | "orphan_tool_result"
  | "tool_calls_pending"
  | "no_client"
  | "no_params"
  | "nothing_to_send"
  | "seq_conflict"
  | "key_conflict"
  | "superseded"
  | "account_mismatch"
  | "busy"
  | "reentrant_write"
  | "lease_lost"
  | "cancelled"
  | "turn_failed"
  | "interrupted"
  | "context_overflow"
  | "message_too_large"
  | "not_found"
  | "already_exists"
  | "nothing_to_undo"
  | "pruned"
  | "invalid_import"
  | "conversation_changed"
  | "closed"
  | "not_a_database"
  | "database_unavailable"
  | "database_error"
  | "missing_driver"
  | "commit_unknown"
  | "disk_full"
  | "host_transaction"
  | "schema_ambiguous"
  | "schema_too_new"
  | "schema_outdated";

/** Facts that come with an error, such as the `seq` of the message at fault. Never conversation text. */
export type ErrorDetails = Readonly<Record<string, string | number | readonly string[]>>;

/** Every error that Tidemark raises itself. The SDK's errors pass through unchanged. */
export class TidemarkError extends Error {
  override readonly name = "TidemarkError";
  readonly code: ErrorCode;
  readonly details: ErrorDetails;

  constructor(code: ErrorCode, message: string, options: { details?: ErrorDetails; cause?: unknown } = {}) {
    super(message, options.cause === undefined ? undefined : { cause: options.cause });
    this.code = code;
    this.details = options.details ?? {};
  }
}

export function hasCode(error: unknown, code: ErrorCode): error is TidemarkError {
  return error instanceof TidemarkError && error.code === code;
}

export function notFound(id: string): TidemarkError {
  return new TidemarkError("not_found", `There is no conversation ${JSON.stringify(id)}.`);
}

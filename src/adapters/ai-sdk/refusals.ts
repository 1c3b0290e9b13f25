import { TidemarkError, type ErrorCode } from "../../errors.ts";

/** A request that we turn down. Its message is written for the person in the browser. */
export class Refusal extends Error {
  readonly status: number;
  readonly code: string;

  constructor(status: number, code: string, message: string) {
    super(message);
    this.status = status;
    this.code = code;
  }
}

export function badRequest(message: string): Refusal {
  return new Refusal(400, "bad_request", message);
}

export function stale(): Refusal {
  return new Refusal(409, "stale", "This chat has changed since the page loaded it. Reload the page.");
}

/** These describe what the browser sent, and nothing of the server. */
const ABOUT_THE_REQUEST: Partial<Record<ErrorCode, number>> = {
  invalid_message: 400,
  limit_exceeded: 413,
};
const STALE: readonly ErrorCode[] = [
  "seq_conflict",
  "key_conflict",
  "superseded",
  "not_found",
  "orphan_tool_result",
  "nothing_to_send",
];
const REWORDED: Partial<Record<ErrorCode, [status: number, message: string]>> = {
  account_mismatch: [403, "This chat is not yours."],
  busy: [409, "A reply is still being written. Wait for it, or stop it."],
  tool_calls_pending: [409, "A tool call is waiting for an answer."],
  cancelled: [409, "The reply was stopped."],
  pruned: [409, "That message is too old to change."],
  message_too_large: [413, "The message is too large. Send it in parts."],
  closed: [503, "The server is restarting. Try again."],
};

/** What a browser may be told of an error. Anything that we do not know to be harmless gets a general wording. */
export function toRefusal(error: unknown): Refusal {
  if (error instanceof Refusal) return error;
  if (error instanceof TidemarkError) {
    const { code } = error;
    if (STALE.includes(code)) return stale();
    const [status, message] = REWORDED[code] ?? [ABOUT_THE_REQUEST[code], error.message];
    if (status) return new Refusal(status, code, message);
  }
  return new Refusal(500, "failed", "Something went wrong. Try again.");
}

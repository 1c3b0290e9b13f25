import { TidemarkError, type ErrorCode } from "../../errors.ts";
import type { Reply, StreamEvent } from "../../index.ts";
import { eventStream } from "../event-stream.ts";

const ERROR_TYPES: Record<number, string> = {
  400: "invalid_request_error",
  403: "permission_error",
  404: "not_found_error",
};
/** Any other of our errors is the request's fault. Frameworks retry a 409 and a 5xx. */
const STATUSES: Partial<Record<ErrorCode, number>> = {
  account_mismatch: 403,
  busy: 409,
  seq_conflict: 409,
  lease_lost: 409,
  interrupted: 409,
  closed: 503,
  database_unavailable: 503,
  commit_unknown: 503,
  host_transaction: 503,
  database_error: 500,
  disk_full: 500,
};
const PASSED_HEADERS = /^(?:retry-after|request-id|x-should-retry|anthropic-ratelimit-)/;

export function replyResponse({
  seq: _seq,
  turnId: _turnId,
  withheld: _withheld,
  parsed_output: _parsed,
  ...message
}: Reply): Response {
  return Response.json(message);
}

/** `first` has come already, so an error before it could still have its own status. */
export function streamResponse(
  first: StreamEvent,
  rest: AsyncIterable<StreamEvent>,
  onCancel: () => void,
): Response {
  return eventStream({ onCancel }, async (write) => {
    const send = (event: { type: string }): void =>
      write(`event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`);
    try {
      send(first);
      for await (const event of rest) if (event.type !== "message_stop") send(event);
      // Only now is the reply stored, where the framework's next request will find it.
      send({ type: "message_stop" });
    } catch (error) {
      send(describe(error).body);
    }
  });
}

export function errorResponse(error: unknown): Response {
  const { status, body } = describe(error);
  const given = (error as { headers?: unknown } | null)?.headers;
  const headers = given instanceof Headers ? [...given].filter(([name]) => PASSED_HEADERS.test(name)) : [];
  return Response.json(body, { status, headers });
}

export function noSuchRoute(): Response {
  return Response.json(
    errorBody(404, "`chat.fetch()` serves only POST /v1/messages. Use a plain client for the rest."),
    { status: 404 },
  );
}

/** The API's own errors go on as they came. They are told by their fields, as there may be two copies of the SDK. */
function describe(error: unknown): { status: number; body: { type: string } } {
  if (error instanceof TidemarkError) {
    const status = STATUSES[error.code] ?? 400;
    return { status, body: errorBody(status, error.message, error.code) };
  }
  const {
    status = 500,
    error: body,
    message,
  } = Object(error) as { status?: number; error?: { type?: string }; message?: string };
  const ownStatus = status >= 400 && status < 600 ? status : 500;
  return {
    status: ownStatus,
    body:
      body?.type === "error" ? { ...body, type: "error" } : errorBody(ownStatus, message ?? String(error)),
  };
}

function errorBody(status: number, message: string, code?: string): { type: string; error: object } {
  return {
    type: "error",
    error: {
      type: ERROR_TYPES[status] ?? "api_error",
      message,
      ...(code && { details: { error_code: code } }),
    },
  };
}

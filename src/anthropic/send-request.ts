import { setTimeout as sleep } from "node:timers/promises";
import { APIConnectionError, APIConnectionTimeoutError } from "@anthropic-ai/sdk/core/error";
import type { Middleware } from "@anthropic-ai/sdk/core/middleware";
import type { BetaMessage } from "@anthropic-ai/sdk/resources/beta/messages/messages";
import type { Request } from "../history/build-request.ts";
import type { Client } from "./client.ts";
import { classifyFault, retryDelayMs } from "./rules/faults.ts";
import { StreamedReply, type StreamEvent } from "./rules/streamed-reply.ts";

/** A request that is ready to go: the application's own functions have had their say. */
export interface Call {
  readonly client: Client;
  readonly request: Request;
}

export interface CallOptions {
  readonly signal: AbortSignal;
  readonly stream: boolean;
  readonly onEvent?: ((event: StreamEvent) => void) | undefined;
  /** The reader cannot take back part of a reply, so a stream that has had content is not tried again. */
  readonly cannotRestart?: boolean;
  /** Hears of each stream that broke off after the API had started to charge for it. */
  readonly onBrokenOff?: (partial: BetaMessage, requestId: string | null) => Promise<void>;
  /** Default: the client's own. */
  readonly maxRetries?: number;
}

/** A failure is a value here, because the caller may want the part of the reply that had come. */
export type Outcome = { readonly requestId: string | null } & (
  | { readonly reply: BetaMessage }
  | { readonly reply?: undefined; readonly error: unknown; readonly partial: BetaMessage | undefined }
);

/** The SDK's defaults, for a client that does not show its own. */
const SDK_DEFAULTS = { maxRetries: 2, timeout: 600_000 };
/** A reply of up to this many tokens gets the client's `timeout` for each of its events. Longer ones get more. */
const TOKENS_PER_TIMEOUT = 32_768;

/** The only place that calls the Messages API. It uses `create` alone, which is what wrappers support best. */
export async function sendRequest(call: Call, options: CallOptions): Promise<Outcome> {
  const { signal, stream, cannotRestart, onBrokenOff, maxRetries } = options;
  if (!stream) {
    try {
      const reply = await call.client.beta.messages.create(call.request, sdkOptions(signal, maxRetries));
      return { reply, requestId: reply._request_id ?? null };
    } catch (error) {
      return { error, partial: undefined, requestId: null };
    }
  }

  for (let retries = 0; ; retries++) {
    const { outcome, hadOpened } = await streamOnce(call, options);
    if (outcome.reply) return outcome;
    const { error, partial, requestId } = outcome;
    const hasContent = partial !== undefined && partial.content.length > 0;
    if (partial && (hasContent || signal.aborted)) await onBrokenOff?.(partial, requestId);

    // The SDK retries a response that fails, but not a stream that fails once it is open. We do, unless someone
    // has seen part of the reply and would then see a second.
    const fault = classifyFault(error);
    const mayRetry = retries < (maxRetries ?? settingOf(call.client, "maxRetries"));
    if (!hadOpened || !mayRetry || fault.kind !== "transient" || (cannotRestart && hasContent)) {
      return outcome;
    }
    await sleep(retryDelayMs(fault, retries), undefined, { signal }).catch(() => {});
    if (signal.aborted) return { ...outcome, partial: undefined };
  }
}

async function streamOnce(
  { client, request }: Call,
  { signal, onEvent, maxRetries }: CallOptions,
): Promise<{ outcome: Outcome; hadOpened: boolean }> {
  const reply = new StreamedReply();
  let requestId: string | null = null;
  const noteRequestId: Middleware = async (outgoing, next) => {
    const response = await next(outgoing);
    requestId = response.headers.get("request-id");
    return response;
  };
  let deadline: NodeJS.Timeout | undefined;
  try {
    const events = await client.beta.messages.create(
      { ...request, stream: true },
      { ...sdkOptions(signal, maxRetries), middleware: [noteRequestId] },
    );
    // Pings keep the SDK's own idle timer from firing, and they are not among these events.
    let timedOut = false;
    const patience = settingOf(client, "timeout") * Math.max(1, request.max_tokens / TOKENS_PER_TIMEOUT);
    deadline = setTimeout(
      () => {
        timedOut = true;
        events.controller.abort();
      },
      Math.min(patience, 2 ** 31 - 1),
    );

    // The start is passed on with the first content, so that a retry before then shows the reader nothing twice.
    let start: StreamEvent | undefined;
    for await (const event of events) {
      deadline.refresh();
      reply.add(event);
      if (event.type === "message_start") start = event;
      else {
        if (start) onEvent?.(start);
        start = undefined;
        onEvent?.(event);
      }
    }
    if (reply.isComplete) return { outcome: { reply: reply.read()!, requestId }, hadOpened: true };
    // The SDK ends the iteration without an error when the stream is aborted, or closes early.
    signal.throwIfAborted();
    throw timedOut
      ? new APIConnectionTimeoutError({
          message: "The stream sent nothing but pings for longer than the client's timeout.",
        })
      : new APIConnectionError({ message: "The stream closed before the reply was complete." });
  } catch (error) {
    return { outcome: { error, partial: reply.read(), requestId }, hadOpened: deadline !== undefined };
  } finally {
    clearTimeout(deadline);
  }
}

function sdkOptions(
  signal: AbortSignal,
  maxRetries: number | undefined,
): { signal: AbortSignal; maxRetries?: number } {
  return maxRetries === undefined ? { signal } : { signal, maxRetries };
}

function settingOf(client: Client, name: keyof typeof SDK_DEFAULTS): number {
  return (client as Partial<typeof SDK_DEFAULTS>)[name] ?? SDK_DEFAULTS[name];
}

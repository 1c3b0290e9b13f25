import { hasCode, TidemarkError } from "../../errors.ts";
import type { Conversation, Input, SendOptions } from "../../index.ts";
import { blocksOf } from "./pieces.ts";
import { planRequest, type Plan } from "./plan.ts";
import { readRequest, type MessagesRequest } from "./read-request.ts";
import { errorResponse, noSuchRoute, replyResponse, streamResponse } from "./responses.ts";
import { assertNoSideCall } from "./side-calls.ts";

export interface FetchOptions {
  /**
   * With `"full"` (default), a request holds the history or its latest part, and one that departs from what is
   * stored is an edit. With `"new"`, it holds what is new, and nothing is ever replaced.
   */
  history?: "full" | "new" | undefined;
}

export type Fetch = (input: string | URL | Request, init?: RequestInit) => Promise<Response>;

/** A plan is made anew this often if other calls keep writing first. */
const MAX_TRIES = 3;

export function chatFetch(chat: Conversation, { history = "full" }: FetchOptions): Fetch {
  return async (input, init) => {
    const request = new Request(input, init);
    if (request.method !== "POST" || !new URL(request.url).pathname.endsWith("/messages")) {
      return noSuchRoute();
    }
    // A Request's own signal stops following its source once the Request has been collected.
    const signal = init?.signal ?? (input instanceof Request ? input.signal : undefined);
    try {
      const call = await readRequest(request);
      for (let tries = 1, firstTip: number | undefined; ; tries++) {
        const plan = await planRequest(chat, call.messages, history, firstTip);
        await assertNoSideCall(chat, call, plan);
        try {
          return await answer(chat, call, keepingNewReply(plan, (firstTip ??= plan.tipSeq)), signal);
        } catch (error) {
          if (!hasCode(error, "seq_conflict") || tries === MAX_TRIES) throw error;
        }
      }
    } catch (error) {
      signal?.throwIfAborted();
      return errorResponse(error);
    }
  };
}

/** If the same request has been answered while this one waited, this one is its retry, and gets that reply. */
function keepingNewReply(plan: Plan, firstTip: number): Plan {
  const { added, discarded } = plan;
  const isAnswered =
    added.length === 0 &&
    discarded.every(({ seq, message }) => seq > firstTip && message.role === "assistant");
  return isAnswered ? { ...plan, discarded: [] } : plan;
}

async function answer(
  chat: Conversation,
  call: MessagesRequest,
  plan: Plan,
  signal: AbortSignal | undefined,
): Promise<Response> {
  signal?.throwIfAborted();
  const { input, ...placement } = await placeMessages(chat, plan);
  // The framework has the loop, so a turn is one request.
  const options = { ...placement, params: call.params, maxIterations: 1 };
  if (!call.isStream) return replyResponse(await chat.send(input, { ...options, signal }));

  // As with the API itself, hanging up stops the reply.
  const hangUp = new AbortController();
  const stop = (): void => hangUp.abort();
  signal?.addEventListener("abort", stop);
  const stream = chat.stream(input, { ...options, signal: hangUp.signal });
  void stream
    .finalMessage()
    .catch(() => {})
    .finally(() => signal?.removeEventListener("abort", stop));
  const events = stream[Symbol.asyncIterator]();
  return streamResponse((await events.next()).value!, events, stop);
}

/** An edit goes in whole with its turn, so that a failure takes all of it back. So does a new input. */
async function placeMessages(
  chat: Conversation,
  { tipSeq, keptSeq, discarded, added }: Plan,
): Promise<Pick<SendOptions, "replaceFrom" | "expectSeq" | "precededBy"> & { input: Input | undefined }> {
  if (added.at(-1)?.role === "assistant") {
    throw new TidemarkError(
      "invalid_message",
      "The request ends in a new assistant message. End it with the user's.",
    );
  }
  const firstOfInput = added.findLastIndex(({ role }) => role !== "user") + 1;
  const [earlier, last] = [added.slice(0, firstOfInput), added.slice(firstOfInput)];
  const input = last.length > 1 ? last.flatMap(blocksOf) : (last[0]?.content ?? undefined);
  const replaceFrom = discarded[0]?.seq;
  if (earlier.length === 0) return { input, replaceFrom, expectSeq: tipSeq };
  if (replaceFrom && input) return { input, replaceFrom, precededBy: earlier, expectSeq: tipSeq };
  // An edit that ends in an instruction has no input to go in with.
  if (replaceFrom) await chat.rewind(keptSeq);
  const { seq } = await chat.append(earlier, { expectSeq: replaceFrom ? undefined : tipSeq });
  return { input, expectSeq: seq };
}

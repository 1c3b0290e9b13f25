import { z } from "zod";
import { TidemarkError } from "../../errors.ts";
import type { Conversation, WhenBusy } from "../../index.ts";
import { eventStream } from "../event-stream.ts";
import { act, following } from "./actions.ts";
import type { Chunk } from "./protocol.ts";
import { assertNotCrossSite, readPost, ID } from "./read-post.ts";
import { badRequest, Refusal, toRefusal } from "./refusals.ts";
import { ShownReply, type Showing } from "./show-reply.ts";
import { toUIMessages, PAGE } from "./to-ui-messages.ts";

export interface ChatHandlerOptions {
  /** Returns the handle for a chat's id, with its owner and its tools. Throw a `Response` to refuse the request. */
  conversation: (request: Request, id: string) => Conversation | Promise<Conversation>;
  /** Where the routes are. Default `"/api/chat"`. */
  basePath?: string | undefined;
  /** What a message does about a reply that is being written. Default `"wait"`. */
  whenBusy?: WhenBusy | undefined;
  /** Keeps a serverless function alive for the turn and its summary. */
  waitUntil?: ((work: Promise<unknown>) => unknown) | undefined;
  /** Default 32 MiB. `useChat` posts the whole history, files included. */
  maxBodyBytes?: number | undefined;
  /** Gets each error that the browser is only told of as "Something went wrong". */
  onError?: ((error: unknown) => unknown) | undefined;
}

export type ChatHandler = (request: Request) => Promise<Response>;

const callback = z.custom((value) => typeof value === "function", "expected a function");
const OPTIONS = z.strictObject({
  conversation: callback,
  basePath: z.string().startsWith("/").optional(),
  whenBusy: z.enum(["wait", "steer", "interrupt", "reject"]).optional(),
  waitUntil: callback.optional(),
  maxBodyBytes: z.int().min(1).optional(),
  onError: callback.optional(),
});
const CHAT_ROUTE = /^\/([^/]+)\/(stream|stop|messages)$/;
const METHODS: Record<string, string> = { send: "POST", stream: "GET", stop: "POST", messages: "GET" };
const NO_STORE = { "cache-control": "no-store" };

/**
 * The server side of the AI SDK's `useChat`, from a `Request` to a `Response`.
 *
 * @example
 * ```ts
 * import { createChatHandler } from "tidemark/ai-sdk";
 *
 * const handler = createChatHandler({ conversation: (_request, id) => store.conversation(id) });
 * ```
 */
export function createChatHandler(options: ChatHandlerOptions): ChatHandler {
  const [issue] = OPTIONS.safeParse(options).error?.issues ?? [];
  if (issue) {
    throw new TidemarkError(
      "invalid_option",
      `Bad argument to createChatHandler(). ${[...issue.path, issue.message].join(": ")}.`,
    );
  }
  return (request) =>
    route(request, options).catch((error: unknown) => {
      if (error instanceof Response) return error;
      const { status, code, message } = report(error, options);
      // `useChat` makes the body its error's message.
      return new Response(message, { status, headers: { ...NO_STORE, "x-error-code": code } });
    });
}

async function route(request: Request, options: ChatHandlerOptions): Promise<Response> {
  const {
    conversation,
    basePath = "/api/chat",
    whenBusy = "wait",
    maxBodyBytes = 32 * 1024 * 1024,
  } = options;
  const url = new URL(request.url);
  const { name, id } = routeOf(url.pathname, basePath);
  if (request.method !== METHODS[name]) {
    throw new Refusal(405, "bad_request", `This route takes ${METHODS[name]}.`);
  }
  if (request.method === "POST") assertNotCrossSite(request);
  const left = new AbortController();

  if (name === "send") {
    const post = await readPost(request, maxBodyBytes);
    const chat = await conversation(request, post.id);
    return show(chat, await act(chat, post, whenBusy, left.signal), left, options);
  }
  const chat = await conversation(request, id);
  if (name === "stop") return Response.json({ stopped: await chat.cancel() }, { headers: NO_STORE });
  if (name === "messages") {
    const [cursor, limit] = [url.searchParams.get("cursor") || null, url.searchParams.get("limit")];
    const { data: page } = PAGE.safeParse({ cursor, limit: limit ? Number(limit) : undefined });
    if (!page) throw badRequest("`limit` is from 1 to 500, and `cursor` is the `next` of a page.");
    return Response.json(await toUIMessages(chat, page), { headers: NO_STORE });
  }
  const showing = await following(chat, left.signal);
  return showing
    ? show(chat, showing, left, options)
    : new Response(null, { status: 204, headers: NO_STORE });
}

function routeOf(pathname: string, basePath: string): { name: string; id: string } {
  const [path, base] = [pathname.replace(/\/$/, ""), basePath.replace(/\/$/, "")];
  if (path === base) return { name: "send", id: "" };
  const [, id, name] = (path.startsWith(base) && CHAT_ROUTE.exec(path.slice(base.length))) || [];
  if (!id || !name) throw new Refusal(404, "bad_request", "There is no such route. Check `basePath`.");
  try {
    return { name, id: ID.parse(decodeURIComponent(id)) };
  } catch {
    throw badRequest("The chat's id is too long, or is not percent-encoded text.");
  }
}

/** A browser that leaves does not stop the turn. It may only be reloading. */
async function show(
  chat: Conversation,
  showing: Showing,
  left: AbortController,
  options: ChatHandlerOptions,
): Promise<Response> {
  if (showing.isOwn) {
    const stream = showing.stream!;
    const work = stream.finalMessage().catch(() => {});
    options.waitUntil?.(work.then(() => chat.idle()).catch(() => {}));
    // Until the turn is accepted, a refusal can still have its status.
    await stream.started();
  }
  const headers = { "x-vercel-ai-ui-message-stream": "v1" };
  return eventStream({ headers, onCancel: () => left.abort() }, async (write) => {
    const send = (chunk: Chunk): void => write(`data: ${JSON.stringify(chunk)}\n\n`);
    try {
      await new ShownReply(chat, showing, send).run(
        options.whenBusy === "steer" && !(await startedOwnTurn(showing)),
      );
    } catch (error) {
      if (showing.isOwn || !left.signal.aborted) {
        send({ type: "error", errorText: report(error, options).message });
      }
    }
    write("data: [DONE]\n\n");
  });
}

async function startedOwnTurn({ stream, isOwn }: Showing): Promise<boolean> {
  return isOwn === true && (await stream!.started()).seq !== null;
}

function report(error: unknown, { onError }: ChatHandlerOptions): Refusal {
  const refusal = toRefusal(error);
  // A logger that fails must not take the response with it.
  if (refusal.status === 500) (async () => onError?.(error))().catch(() => {});
  return refusal;
}

import type Anthropic from "@anthropic-ai/sdk";
import type { Request } from "../history/build-request.ts";
import { omit } from "../history/json.ts";
import type { Message } from "../history/row.ts";
import type { Client } from "./client.ts";

/** What a real SDK client has beyond our `Client`. A wrapper or a stub may lack any of it. */
interface Internals {
  baseURL?: string;
  middleware?: readonly unknown[];
  _options?: { defaultHeaders?: ConstructorParameters<typeof Headers>[0] };
}

/** Below this many messages, the SDK serializes them faster than it runs a middleware. */
const MIN_SPLICED_MESSAGES = 40;

const serialized = new WeakMap<Message, string>();

/** Fits a request to the client that is about to send it. */
export function forClient(request: Request, client: Client): Request {
  const { baseURL, _options: options } = client as Internals;
  // The legacy Bedrock API refuses the marker that follows the end of the messages.
  const fitted = baseURL?.includes("bedrock-runtime") ? omit(request, "cache_control") : request;
  // `betas` replaces the client's own beta header, where its owner would expect the two to add up.
  const own =
    request.betas && options?.defaultHeaders && new Headers(options.defaultHeaders).get("anthropic-beta");
  return own ? { ...fitted, betas: [...new Set([...own.split(/\s*,\s*/), ...request.betas!])] } : fitted;
}

/**
 * Serializing a long history costs far more than storing it, and all but its last messages were
 * serialized for the turn before. So the SDK serializes the rest of the request, and a middleware adds the
 * messages from a cache. The host's own middleware would run first and miss them, so it turns this off.
 */
export function cachedBody(request: Request, stream: boolean, client: Client): Anthropic.RequestOptions {
  const { messages } = request;
  if (messages.length < MIN_SPLICED_MESSAGES || (client as Internals).middleware?.length !== 0) return {};
  const rest = omit(request, "messages", "betas", "user_profile_id", "workspace_id");
  return {
    body: stream ? { ...rest, stream } : rest,
    middleware: [
      (outgoing, next) => {
        const parts = messages.map(serialize);
        parts[0] = `${(outgoing.body as string).slice(0, -1)},"messages":[${parts[0]}`;
        parts[parts.length - 1] += "]}";
        return next({ ...outgoing, body: parts.join(",") });
      },
    ],
  };
}

function serialize(message: Message): string {
  let json = serialized.get(message);
  if (json === undefined) {
    json = JSON.stringify(message);
    // One from `beforeRequest` may change before the next call.
    if (Object.isFrozen(message) && Object.isFrozen(message.content)) serialized.set(message, json);
  }
  return json;
}

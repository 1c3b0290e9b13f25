import { z } from "zod";
import { LIMITS } from "../../limits.ts";
import type { UIMessage } from "./protocol.ts";
import { badRequest, Refusal } from "./refusals.ts";

/** What `useChat` posts. An application may trim `messages` to the last one. */
export interface Post {
  readonly id: string;
  readonly messages: readonly UIMessage[];
  readonly trigger: "submit-message" | "regenerate-message";
  readonly messageId?: string | null | undefined;
}

export const ID = z
  .string()
  .min(1)
  .max(LIMITS.idLength)
  .regex(/^[^\0\p{Cs}]*$/u, "holds a NUL or half an emoji");
const message = z.object({
  id: ID,
  role: z.enum(["user", "assistant"], "only user and assistant messages are taken"),
  parts: z.array(z.looseObject({ type: z.string() })),
  metadata: z.unknown().optional(),
});
const post = z.object({
  id: ID,
  messages: z.array(message).min(1),
  trigger: z.enum(["submit-message", "regenerate-message"]).default("submit-message"),
  messageId: ID.nullish(),
});

export async function readPost(request: Request, maxBytes: number): Promise<Post> {
  if (!isJson(request)) throw new Refusal(415, "bad_request", "The body must be application/json.");
  const body = await readBody(request, maxBytes);
  const json: unknown = await new Response(body).json().catch(() => {
    throw badRequest("The body is not valid JSON.");
  });
  const { data, error } = post.safeParse(json);
  if (data) return data;
  const [{ path, message: problem }] = error.issues as [z.core.$ZodIssue];
  throw badRequest(`The body is not what useChat sends. \`${path.join(".") || "body"}\`: ${problem}.`);
}

/**
 * Another site's page can post a form, or nothing at all, with the user's cookies. To post JSON it needs the
 * server's leave, by CORS.
 */
export function assertNotCrossSite(request: Request): void {
  if (isJson(request)) return;
  const { headers } = request;
  const [site, origin] = [headers.get("sec-fetch-site"), headers.get("origin")];
  const host = headers.get("host") ?? new URL(request.url).host;
  const isOwnPage = site ? site === "same-origin" : origin === null || URL.parse(origin)?.host === host;
  if (!isOwnPage) {
    throw new Refusal(403, "cross_site", "A request from another site must be application/json.");
  }
}

function isJson({ headers }: Request): boolean {
  return /^application\/json\s*(?:;|$)/i.test(headers.get("content-type") ?? "");
}

async function readBody({ body, headers }: Request, maxBytes: number): Promise<Buffer> {
  const tooLarge = (): Refusal =>
    new Refusal(413, "limit_exceeded", `The body is larger than ${maxBytes} bytes.`);
  if (Number(headers.get("content-length")) > maxBytes) throw tooLarge();
  const chunks: Uint8Array[] = [];
  let bytes = 0;
  for await (const chunk of (body ?? []) as AsyncIterable<Uint8Array>) {
    if ((bytes += chunk.length) > maxBytes) throw tooLarge();
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

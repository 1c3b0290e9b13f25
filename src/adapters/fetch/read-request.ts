import { z } from "zod";
import { TidemarkError } from "../../errors.ts";
import type { Message, Params } from "../../index.ts";

/** A call of the Messages API. */
export interface MessagesRequest {
  readonly messages: readonly Message[];
  readonly params: Params;
  readonly isStream: boolean;
}

// Only what matching relies on. The store checks the rest of what it is given to keep.
const block: z.ZodType = z
  .looseObject({ type: z.string(), text: z.string().optional() })
  .refine((given) => given.type !== "text" || given.text !== undefined, "a text block needs its `text`")
  .refine(
    (given) => given.type !== "tool_result" || content.safeParse(given.content).success,
    "a result is text or blocks",
  );
const content = z.union([z.string(), z.array(block)]).nullish();
const body = z.looseObject({
  messages: z.array(z.looseObject({ role: z.enum(["user", "assistant", "system"]), content })).min(1),
  stream: z.boolean().nullish(),
});

export async function readRequest(request: Request): Promise<MessagesRequest> {
  const json: unknown = await request.json().catch(() => undefined);
  const [issue] = body.safeParse(json).error?.issues ?? [];
  if (issue) {
    const problem =
      issue.path.length > 0 ? `\`${issue.path.join(".")}\`: ${issue.message}` : "It is not a JSON object";
    throw new TidemarkError("invalid_option", `The body is not a request of the Messages API. ${problem}.`);
  }
  // The parsed copy would have its keys in another order, which the prompt cache can see.
  const { messages, stream, ...given } = json as { messages: Message[]; stream?: boolean };
  const betas = request.headers.get("anthropic-beta")?.match(/[^,\s]+/g);
  // The framework runs the tools, so those of the store's `params` are never offered.
  const params = {
    tools: [],
    ...Object.fromEntries(Object.entries(given).filter(([, value]) => value !== null)),
  };
  return { messages, params: { ...params, ...(betas && { betas }) }, isStream: stream === true };
}

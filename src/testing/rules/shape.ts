import { z } from "zod";
import { refuse } from "../api-error.ts";
import type { Body } from "../wire.ts";

const cacheControl = z
  .looseObject({ type: z.literal("ephemeral"), ttl: z.enum(["5m", "1h"]).optional() })
  .nullish();

const toolChange = z.looseObject({ tool: z.looseObject({ type: z.string() }) });

const FIELDS_BY_BLOCK_TYPE = new Map<string, z.ZodType>([
  ["text", z.looseObject({ text: z.string() })],
  ["thinking", z.looseObject({ thinking: z.string(), signature: z.string() })],
  ["redacted_thinking", z.looseObject({ data: z.string() })],
  ["image", z.looseObject({ source: z.looseObject({}) })],
  [
    "tool_use",
    z.looseObject({ id: z.string().regex(/^[\w-]+$/), name: z.string(), input: z.looseObject({}) }),
  ],
  ["tool_result", z.looseObject({ tool_use_id: z.string() })],
  ["tool_addition", toolChange],
  ["tool_removal", toolChange],
  [
    "compaction",
    z.strictObject({
      type: z.string(),
      content: z.string().min(1).nullish(),
      signature: z.string().nullish(),
      encrypted_content: z.string().nullish(),
      tool_changes: z.array(toolChange).nullish(),
      cache_control: cacheControl,
    }),
  ],
]);

const block = z
  .looseObject({ type: z.string(), cache_control: cacheControl })
  .superRefine((value, context) => {
    for (const issue of FIELDS_BY_BLOCK_TYPE.get(value.type)?.safeParse(value).error?.issues ?? []) {
      context.addIssue({ ...issue, path: [value.type, ...issue.path] });
    }
  });

// A union with z.string() would report a bad block as "invalid input" and lose its path.
const content = z.preprocess((value) => (typeof value === "string" ? [] : value), z.array(block));

const message = z.discriminatedUnion("role", [
  z.strictObject({ role: z.enum(["user", "assistant"]), content }),
  z.strictObject({
    role: z.literal("system"),
    content: content.optional(),
    clear_at: z.string().nullish(),
    output_config: z.looseObject({}).nullish(),
  }),
]);

const UNEXAMINED_PARAMETERS = [
  "billing_policy",
  "container",
  "diagnostics",
  "fallback_credit_token",
  "fallbacks",
  "inference_geo",
  "mcp_servers",
  "metadata",
  "output_format",
  "resumption",
  "server_timeout_minutes",
  "service_tier",
  "speed",
  "thread",
];

const requestBody = z.strictObject({
  ...Object.fromEntries(UNEXAMINED_PARAMETERS.map((name) => [name, z.unknown().optional()])),
  model: z.string(),
  messages: z.array(message).max(100_000),
  max_tokens: z.int().min(0).optional(),
  stream: z.boolean().optional(),
  system: content.nullish(),
  tools: z
    .array(
      z.looseObject({
        name: z.string().optional(),
        allowed_callers: z.array(z.string()).optional(),
        cache_control: cacheControl,
      }),
    )
    .nullish(),
  tool_choice: z.looseObject({ type: z.string() }).nullish(),
  thinking: z.looseObject({ type: z.string() }).nullish(),
  compaction: z
    .strictObject({ type: z.literal("summarize"), instructions: z.string().max(16_384).nullish() })
    .nullish(),
  context_management: z.looseObject({ edits: z.array(z.looseObject({})).optional() }).nullish(),
  output_config: z.looseObject({}).nullish(),
  stop_sequences: z.array(z.string()).nullish(),
  cache_control: cacheControl,
});

/** Checks field names and types, so that the other rules can rely on them. */
export function checkShape(body: unknown): asserts body is Body {
  if (hasLoneSurrogate(body)) refuse("The request body is not valid JSON: no low surrogate in string");
  const issue = requestBody.safeParse(body).error?.issues[0];
  if (issue?.code === "unrecognized_keys") {
    refuse(`${[...issue.path, issue.keys[0]].join(".")}: Extra inputs are not permitted`);
  }
  if (issue) refuse(`${issue.path.join(".") || "body"}: ${issue.message}`);
}

function hasLoneSurrogate(value: unknown): boolean {
  if (typeof value === "string") return /\p{Surrogate}/u.test(value);
  if (typeof value !== "object" || value === null) return false;
  return Object.entries(value).some(([key, item]) => hasLoneSurrogate(key) || hasLoneSurrogate(item));
}

import { malformed } from "./well-formed.ts";

// Block types are an open set, so an unknown one passes. These are known to be another library's, and the API
// would refuse every request that held one.

const FORMATS: [name: string, types: RegExp][] = [
  [
    "the Vercel AI SDK",
    /^(?:tool-.+|data-.+|source-.+|dynamic-tool|step-start|reasoning|file|image-data|image-url)$/,
  ],
  [
    "OpenAI",
    /^(?:image_url|input_(?:text|image|file|audio)|output_text|function|function_call(?:_output)?|refusal)$/,
  ],
];

interface Loose {
  readonly role?: unknown;
  readonly type?: unknown;
  readonly content?: unknown;
}

export function assertNotForeign(message: unknown, subject: string): void {
  const found = typeof message === "object" && message !== null ? foreignPartOf(message) : undefined;
  if (found) {
    throw malformed(
      subject,
      `is in the format of ${found}`,
      "Convert it to Anthropic's message params. Only import() takes the AI SDK's UIMessages",
    );
  }
}

function foreignPartOf(message: Loose): string | undefined {
  if ("tool_calls" in message || "tool_call_id" in message) return "OpenAI (`tool_calls`)";
  if ("parts" in message && message.content === undefined) return "the Vercel AI SDK or Gemini (`parts`)";
  for (const block of blocksIn(message).flatMap((outer) => [
    outer,
    ...(outer?.type === "tool_result" ? blocksIn(outer) : []),
  ])) {
    if (block?.type === "image" && "image" in block) return "the Vercel AI SDK (an `image` with no `source`)";
    const [name] = FORMATS.find(([, types]) => types.test(String(block?.type))) ?? [];
    if (name) return `${name} (a \`${String(block!.type).slice(0, 40)}\` block)`;
  }
  return undefined;
}

function blocksIn({ content }: Loose): (Loose | null)[] {
  return Array.isArray(content) ? (content as (Loose | null)[]) : [];
}

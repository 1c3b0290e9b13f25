import { betaTool } from "@anthropic-ai/sdk/helpers/beta/json-schema";

export const user = (content: any): any => ({ role: "user", content });
export const assistant = (content: any): any => ({ role: "assistant", content });
export const system = (content: any, fields = {}): any => ({ role: "system", content, ...fields });
export const text = (value: string): any => ({ type: "text", text: value });
export const call = (id?: string, name = "lookup", input = {}): any => ({
  type: "tool_use",
  ...(id && { id }),
  name,
  input,
});
export const result = (id: string, content: any = "done"): any => ({
  type: "tool_result",
  tool_use_id: id,
  content,
});
export const image = (data = "aGk="): any => ({
  type: "image",
  source: { type: "base64", media_type: "image/png", data },
});

export const tool = (name: string, run: (input: any, context?: any) => any) =>
  betaTool({ name, description: name, inputSchema: { type: "object" }, run });

/** Text of about this many tokens. */
export const filler = (tokens: number) => "tide".repeat(tokens);

/** Alternating user and assistant messages, marked `#from` and up. */
export function dialogue(count: number, { from = 1, tokens = 0 } = {}) {
  return Array.from({ length: count }, (_, index) => {
    const number = from + index;
    return (number % 2 ? user : assistant)(`#${number} ${filler(tokens)}`.trim());
  });
}

/** Every `#number` in the value, in order. */
export function markers(value: unknown): number[] {
  return [...JSON.stringify(value).matchAll(/#(\d+)/g)].map((match) => Number(match[1]));
}

export const range = (from: number, through: number) =>
  Array.from({ length: through - from + 1 }, (_, index) => from + index);

export const blockTypes = (messages: any[]) =>
  messages.flatMap((message) =>
    Array.isArray(message.content) ? message.content.map((block: any) => block.type) : [],
  );

/** A promise, and the function that resolves it. */
export function gate<T = void>() {
  let open!: (value: T) => void;
  return { opened: new Promise<T>((resolve) => (open = resolve)), open };
}

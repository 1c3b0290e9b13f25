import { contentOf, withContent, type Block, type Message } from "./row.ts";

/**
 * For a model that refuses the `system` role among the messages: an instruction goes as user text, in the
 * same place. Effort and tool changes have no such form, and an instruction that has cleared needs none.
 */
export function withSystemAsText(messages: Message[]): Message[] {
  if (!messages.some(({ role }) => role === "system")) return messages;
  const lastInput = messages.findLastIndex(({ role }) => role === "user");
  return messages.flatMap((message, index) => {
    if (message.role !== "system") return message;
    if (message.clear_at === "next_user_message" && index < lastInput) return [];
    return toUserText(message) ?? [];
  });
}

function toUserText(message: Message): Message | undefined {
  const blocks = contentOf(message).flatMap((block): Block[] =>
    block.type === "text" ? [{ type: "text", text: `<system>${block.text}</system>` }] : [],
  );
  return blocks.length > 0 ? withContent({ role: "user", content: "" }, blocks) : undefined;
}

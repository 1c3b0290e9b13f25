import { refuse } from "../api-error.ts";
import type { Model } from "../models.ts";
import { blocksOf, isServerResult, isSignedSummary, isToolChange, type Message, type Turn } from "../wire.ts";

/** Checks what `role: "system"` messages hold and where they stand. */
export function checkSystemMessages(messages: Message[], turns: Turn[], model: Model): void {
  for (const [index, message] of messages.entries()) {
    if (message.role === "system") checkMessage(message, `messages.${index}`, model);
  }
  for (const [index, turn] of turns.entries()) {
    if (turn.role === "system") checkPlacement(turn, turns[index - 1], turns[index + 1]);
  }
}

function checkMessage(message: Message, path: string, model: Model): void {
  if (!model.acceptsSystemMessages) refuse(`${path}: role 'system' is not supported on this model`);
  const blocks = blocksOf(message.content);
  if (blocks.some((block) => block.type !== "text" && !isToolChange(block))) {
    refuse(`${path}: system messages can only hold text and tool changes`);
  }
  if (message.clear_at !== "next_user_message") return;
  if (message.output_config || blocks.some((block) => block.type !== "text" || block.cache_control)) {
    refuse(
      `${path}: a message with \`clear_at\` is text only, without \`cache_control\` or \`output_config\``,
    );
  }
}

function checkPlacement(turn: Turn, before: Turn | undefined, after: Turn | undefined): void {
  const precedingBlock = before?.blocks.at(-1)?.block;
  const followsPause = before?.role === "assistant" && isServerResult(precedingBlock);
  if (before?.role !== "user" && !followsPause && !isSignedSummary(precedingBlock)) {
    refuse(
      `${turn.path}: a system message must follow a user message or an assistant message ending in a server tool result`,
    );
  }
  if (after?.role === "user") {
    refuse(`${turn.path}: a system message must be last or be followed by an assistant message`);
  }
  if (followsPause && turn.blocks.some(({ block }) => isToolChange(block))) {
    refuse(`${turn.path}: tools cannot change directly after a paused assistant turn`);
  }
}

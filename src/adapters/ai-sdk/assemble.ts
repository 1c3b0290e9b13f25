import type { Chunk, UIMessage, UIPart } from "./protocol.ts";

/** Builds an assistant message from the chunks of its stored rows, as `useChat` does in the browser. */
export function assemble(id: string, chunks: readonly Chunk[]): UIMessage {
  const message: UIMessage = { id, role: "assistant", parts: [] };
  const { parts } = message;
  const calls = new Map<unknown, UIPart>();
  for (const chunk of chunks) {
    const { type, toolName, approvalId, ...fields } = chunk;
    const update = (state: string, changes: object = fields): void =>
      void Object.assign(calls.get(chunk.toolCallId ?? approvalId)!, { state }, changes);
    if (type.startsWith("tool-input-") && !calls.has(chunk.toolCallId)) {
      parts.push({ type: `tool-${toolName as string}` });
      calls.set(chunk.toolCallId, parts.at(-1)!);
    }
    switch (type) {
      case "start-step":
        parts.push({ type: "step-start" });
        break;
      case "text-start":
        parts.push({ type: "text", text: "", state: "done" });
        break;
      case "reasoning-start":
        parts.push({ type: "reasoning", id: chunk.id, text: "", state: "done" });
        break;
      case "text-delta":
      case "reasoning-delta":
        parts.at(-1)!.text = chunk.delta;
        break;
      case "tool-input-available":
        update("input-available");
        break;
      case "tool-approval-request":
        update("approval-requested", { approval: { id: approvalId } });
        break;
      case "tool-approval-response":
        update("approval-responded", { approval: { id: approvalId, ...fields } });
        break;
      case "tool-output-available":
      case "tool-output-error":
      case "tool-output-denied":
        update(type.slice("tool-".length));
        break;
      case "message-metadata":
        message.metadata = chunk.messageMetadata;
        break;
      default:
        if (/^(?:data-|source-|file$)/.test(type)) parts.push(chunk);
    }
  }
  return message;
}

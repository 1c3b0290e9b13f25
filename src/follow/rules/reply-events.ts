import type { BetaContentBlock, BetaMessage } from "@anthropic-ai/sdk/resources/beta/messages/messages";
import type { StreamEvent } from "../../anthropic/rules/streamed-reply.ts";

/** The events in which the API might have streamed a stored reply. */
export function eventsOfReply(message: BetaMessage): StreamEvent[] {
  const { content, stop_reason, stop_sequence, stop_details, container, usage } = message;
  const blocks = content.flatMap((block, index) => {
    const { empty, deltas } = split(block);
    return [
      { type: "content_block_start", index, content_block: { ...block, ...empty } },
      ...deltas.map((delta) => ({ type: "content_block_delta", index, delta })),
      { type: "content_block_stop", index },
    ];
  });
  return [
    { type: "message_start", message: { ...message, content: [], stop_reason: null } },
    ...blocks,
    { type: "message_delta", delta: { stop_reason, stop_sequence, stop_details, container }, usage },
    { type: "message_stop" },
  ] as StreamEvent[];
}

/** The fields that a block starts without, and the deltas that fill them. */
function split(block: BetaContentBlock): { empty: object; deltas: object[] } {
  switch (block.type) {
    case "text": {
      const citations = (block.citations ?? []).map((citation) => ({ type: "citations_delta", citation }));
      return {
        empty: { text: "", ...(citations.length > 0 && { citations: [] }) },
        deltas: [...citations, { type: "text_delta", text: block.text }],
      };
    }
    case "thinking":
      return {
        empty: { thinking: "", signature: "" },
        deltas: [
          { type: "thinking_delta", thinking: block.thinking },
          { type: "signature_delta", signature: block.signature },
        ],
      };
    case "tool_use":
    case "server_tool_use":
    case "mcp_tool_use":
      return {
        empty: { input: {} },
        deltas: [{ type: "input_json_delta", partial_json: JSON.stringify(block.input) }],
      };
    case "compaction":
      // A signed summary comes whole. A threshold summary has one delta.
      return block.signature
        ? { empty: {}, deltas: [] }
        : { empty: { content: null }, deltas: [{ ...block, type: "compaction_delta" }] };
    default:
      return { empty: {}, deltas: [] };
  }
}

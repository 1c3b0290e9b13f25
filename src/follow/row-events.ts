import { parseMetadata } from "../anthropic/client.ts";
import type { StreamEvent } from "../anthropic/rules/streamed-reply.ts";
import { parseFlags, parseMessage } from "../conversation/codec.ts";
import { parseReply } from "../conversation/rules/stored-reply.ts";
import { blocksOf, contentOf, isToolResult, type ToolCall } from "../history/row.ts";
import type { MessageRecord } from "../storage/records.ts";
import type { Reply } from "../turn/stored-replies.ts";
import type { RowEvent } from "./rules/events.ts";
import { eventsOfReply } from "./rules/reply-events.ts";

/** Our events for one of a turn's rows. They come from the row alone, so every reader gets the same. */
export function eventsOfRow(row: MessageRecord): RowEvent[] {
  const { messageId, seq } = row;
  const { awaitsApproval = [], denied = {} } = parseFlags(row.flags);
  if (row.role === "assistant") {
    const { envelope, origin } = parseReply(row.reply);
    const calls = awaitsApproval.length > 0 ? blocksOf(parseMessage(row)) : [];
    return [
      replyStored({
        seq,
        stop_reason: envelope?.stop_reason ?? null,
        ...(origin?.withheld && { withheld: origin.withheld }),
      }),
      ...calls
        .filter((block): block is ToolCall => block.type === "tool_use" && awaitsApproval.includes(block.id))
        .map((call) => ({ type: "approval_required" as const, seq, call })),
    ];
  }

  const message = parseMessage(row);
  const metadata = parseMetadata(row.metadata);
  const results = blocksOf(message).filter(isToolResult);
  const events = results.map((result): RowEvent => {
    const callId = result.tool_use_id;
    const ending = Object.hasOwn(denied, callId)
      ? ({ outcome: "denied", reason: denied[callId]! } as const)
      : ({ outcome: result.is_error ? "error" : "ok" } as const);
    return { type: "tool_result", seq, callId, ...ending, result, metadata };
  });
  if (results.length === contentOf(message).length) return events;
  return [...events, { type: "input", seq, message, metadata, ...(messageId !== null && { messageId }) }];
}

export function replyStored(reply: Pick<Reply, "seq" | "stop_reason" | "withheld">): RowEvent {
  const { seq, stop_reason: stopReason, withheld } = reply;
  return { type: "reply_stored", seq, stopReason, ...(withheld && { withheld }) };
}

/** The SDK's events for a reply, without the fields that we add to one. */
export function sdkEventsOf({
  seq: _seq,
  turnId: _turnId,
  withheld: _withheld,
  parsed_output: _parsed,
  ...message
}: Reply): StreamEvent[] {
  return eventsOfReply(message);
}

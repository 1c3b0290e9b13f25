import type {
  BetaStopReason,
  BetaToolResultBlockParam,
} from "@anthropic-ai/sdk/resources/beta/messages/messages";
import type { StreamEvent } from "../../anthropic/rules/streamed-reply.ts";
import type { Message, ToolCall } from "../../history/row.ts";
import type { WithheldContent } from "../../history/withheld.ts";

/** What tells of a stored row. */
export type RowEvent = { seq: number } & (
  | { type: "input"; message: Message; metadata: Record<string, unknown>; messageId?: string }
  | {
      type: "tool_result";
      callId: string;
      outcome: "ok" | "error" | "denied";
      /** Why it was denied. */
      reason?: string;
      result: BetaToolResultBlockParam;
      /** Of the input that brought the result, if one did. */
      metadata: Record<string, unknown>;
    }
  | { type: "reply_stored"; stopReason: BetaStopReason | null; withheld?: readonly WithheldContent[] }
  | { type: "approval_required"; call: ToolCall }
);

export interface ProgressEvent {
  type: "tool_progress";
  callId: string;
  data: unknown;
  /** Counts the progress of one round of tools from 1. */
  index: number;
}

/** The reply that has begun will not be finished. Drop what has come of it. */
export interface RestartEvent {
  type: "restart";
}

/** What only the process that runs a turn knows, until it stores the next row. */
export type LiveEvent = StreamEvent | ProgressEvent;

export type BareEvent = LiveEvent | RowEvent | RestartEvent;

/** An event of the SDK's or of ours. `chat.follow({ after: cursor })` goes on with the next. */
export type TurnEvent = BareEvent & { turnId: string; cursor: string };

/** Older progress is dropped, so that a tool which reports for hours fills neither memory nor the database. */
export const KEPT_PROGRESS = 256;

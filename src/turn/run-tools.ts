import {
  runRunnableTool,
  type BetaRunnableTool,
  type BetaToolRunContext,
} from "@anthropic-ai/sdk/lib/tools/BetaRunnableTool";
import { hasBrokenInput } from "../anthropic/rules/streamed-reply.ts";
import { LIMITS } from "../limits.ts";
import { acceptMessage } from "../conversation/rules/incoming.ts";
import { blocksOf, type Block, type ToolCall } from "../history/row.ts";
import { untilAborted } from "../runtime/stopper.ts";
import { errorResult, OUTCOME_UNKNOWN, toolResult } from "./rules/tool-results.ts";
import type { ConversationRef } from "../anthropic/client.ts";
import { capture } from "../history/json.ts";

/** What a tool's `run` gets as its second argument. */
export type ToolContext = BetaToolRunContext & {
  conversation: ConversationRef;
  /** Shows JSON of the tool's own to whoever streams or follows the turn. It is not stored. */
  progress: (data: unknown) => void;
};

/** What a turn lends to its tools. */
export interface ToolHost {
  readonly signal: AbortSignal;
  runnerOf(call: ToolCall): BetaRunnableTool | undefined;
  conversation(): ConversationRef;
  onProgress(call: ToolCall, data: unknown): void;
}

const NOT_STARTED = "The turn was stopped before this tool started. It did not run.";
const TOO_LARGE = "The tool ran, but its result is too large to keep.";
const BROKEN_INPUT = "The input was not complete JSON, so the tool did not run. Call it again.";
const EARLIER_FAILED = "Not run, because an earlier action of the same toolset failed.";

/**
 * Runs calls side by side, and returns one result for each, in order, whatever the tools do. A stop does
 * not wait for a tool that ignores its signal.
 */
export async function runTools(calls: readonly ToolCall[], host: ToolHost): Promise<Block[]> {
  const { signal } = host;
  const results = calls.map((call) => errorResult(call, NOT_STARTED));
  // All of them go in one message, with room left for the error results.
  let bytesLeft = LIMITS.messageBytes * 0.9;

  // The actions of a toolset drive one browser or desktop, so they form a lane and keep their order.
  const lanes = new Map<string, number[]>();
  for (const [index, call] of calls.entries()) {
    const lane = call.toolset_name ?? call.id;
    lanes.set(lane, [...(lanes.get(lane) ?? []), index]);
  }
  const runLane = async (indexes: number[]): Promise<void> => {
    let failed = false;
    for (const index of indexes) {
      if (signal.aborted) return;
      const call = calls[index]!;
      results[index] = errorResult(call, OUTCOME_UNKNOWN);
      const result: Result = failed ? failedResult(call, EARLIER_FAILED) : await runOne(call, host);
      const { block, bytes } = result.bytes <= bytesLeft ? result : failedResult(call, TOO_LARGE);
      results[index] = block;
      bytesLeft -= bytes;
      failed = "is_error" in block;
    }
  };
  await untilAborted(Promise.all([...lanes.values()].map(runLane)), signal);
  return [...results];
}

interface Result {
  readonly block: Block;
  readonly bytes: number;
}

async function runOne(call: ToolCall, host: ToolHost): Promise<Result> {
  const tool = host.runnerOf(call);
  if (hasBrokenInput(call)) return failedResult(call, BROKEN_INPUT);
  if (!tool) return failedResult(call, `Error: Tool '${call.name}' not found`);
  // The stored call is frozen and shared; the tool may do as it likes with its own.
  const toolUse = structuredClone(call);
  let isRunning = true;
  const context: ToolContext = {
    toolUse,
    toolUseBlock: toolUse,
    signal: host.signal,
    conversation: host.conversation(),
    progress(data) {
      // A timer that the tool left behind must not speak into the next reply.
      if (!isRunning || host.signal.aborted) return;
      host.onProgress(
        call,
        capture(data ?? null, "The progress", "invalid_option", LIMITS.progressBytes).copy,
      );
    },
  };
  const { content, isError } = await runRunnableTool(tool, toolUse.input, context);
  isRunning = false;
  try {
    // Stored as it is, a malformed result would fail every later request.
    const checked = acceptMessage(
      { role: "user", content: [toolResult(call, content, isError)] },
      "Its result",
    );
    return { block: blocksOf(checked.message)[0]!, bytes: Buffer.byteLength(checked.content!) };
  } catch (error) {
    return failedResult(
      call,
      `The tool ran, but what it returned cannot be used. ${(error as Error).message}`,
    );
  }
}

function failedResult(call: ToolCall, message: string): Result {
  return { block: errorResult(call, message), bytes: 0 };
}

import type { Draft } from "../../conversation/rules/draft.ts";
import { copyMessage, withFlags } from "../../conversation/rules/incoming.ts";
import { type Block, type ToolCall } from "../../history/row.ts";
import { asRowOfTurn } from "./turn-record.ts";

export const OUTCOME_UNKNOWN =
  "The turn was interrupted while this tool was running, so its outcome is unknown. " +
  "It may or may not have taken effect.";

export function insertResults(
  draft: Draft,
  results: readonly Block[],
  turnId: string | undefined,
  denied?: Readonly<Record<string, string>>,
): void {
  if (results.length === 0) return;
  const plain = copyMessage({ role: "user", content: [...results] });
  const row = denied ? withFlags(plain, { denied }) : plain;
  draft.insert([turnId ? asRowOfTurn(draft, turnId, row) : row]);
}

/** Gives a result to each of these calls that has none. Their tools were started, and must not run twice. */
export function answerLostCalls(draft: Draft, started: readonly string[], turnId?: string): void {
  const lost = draft.history.openCalls.filter(({ id }) => started.includes(id));
  insertResults(
    draft,
    lost.map((call) => errorResult(call, OUTCOME_UNKNOWN)),
    turnId,
  );
}

export function errorResult(call: ToolCall, content: string): Block {
  return toolResult(call, content, true);
}

export function toolResult(call: ToolCall, content: unknown, isError: boolean): Block {
  return {
    type: "tool_result",
    tool_use_id: call.id,
    ...(call.toolset_name && { toolset_name: call.toolset_name }),
    content,
    ...(isError && { is_error: true }),
  } as Block;
}

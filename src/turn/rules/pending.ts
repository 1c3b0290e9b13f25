import type { Snapshot } from "../../conversation/rules/snapshot.ts";
import type { ToolCall } from "../../history/row.ts";
import { runnerFor, type Tool } from "./toolbox.ts";
import { holdsTurn } from "./turn-lease.ts";

/** A `lost` call was running when its process died. It is never run again, so it takes a result but no decision. */
export type PendingState = "awaiting_approval" | "awaiting_result" | "running" | "lost";

export type PendingCall = ToolCall & { state: PendingState };

/** Every call that has no result. `tools` tell the kinds apart only where the reply was appended. */
export function openCalls(
  { conversation, history, state, rows }: Snapshot,
  now: number,
  tools: readonly Tool[] = [],
): PendingCall[] {
  if (history.openCalls.length === 0) return [];
  const awaitsApproval = rows.findLast(({ message }) => message.role === "assistant")?.flags.awaitsApproval;
  const stateOf = (call: ToolCall): PendingState => {
    if (state.turn?.running?.includes(call.id)) return holdsTurn(conversation!, now) ? "running" : "lost";
    const canBeApproved = awaitsApproval?.includes(call.id) ?? runnerFor(tools, call) !== undefined;
    return canBeApproved ? "awaiting_approval" : "awaiting_result";
  };
  return history.openCalls.map((call) => ({ ...call, state: stateOf(call) }));
}

export function isPending({ state }: PendingCall): boolean {
  return state !== "running";
}

import type { Draft } from "../../conversation/rules/draft.ts";
import { usedCallIds } from "../../conversation/rules/pairing.ts";
import { TidemarkError } from "../../errors.ts";
import type { Block, ToolCall } from "../../history/row.ts";
import { errorResult } from "./tool-results.ts";

/** `true` runs a pending call. A denial gives the model the reason as the call's result. */
export type Decision = true | { deny: string };
export type Decisions = ReadonlyMap<string, Decision>;

/** The open calls that may run, and a result and a reason for each that may not. */
export function applyDecisions(
  { history }: Draft,
  decisions: Decisions,
  canRun: (call: ToolCall) => boolean,
): { approved: ToolCall[]; denials: Block[]; reasons: Record<string, string> } {
  const approved = history.openCalls.filter((call) => decisions.get(call.id) === true);
  const unrunnable = approved.filter((call) => !canRun(call)).map((call) => call.id);
  if (unrunnable.length > 0) {
    throw badDecisions(
      "approves a call whose tool has no `run`. Give it one in `params.tools`, or send its result",
      unrunnable,
    );
  }
  const denied = history.openCalls.flatMap((call) => {
    const decision = decisions.get(call.id);
    return typeof decision === "object" ? { call, reason: decision.deny } : [];
  });
  return {
    approved,
    denials: denied.map(({ call, reason }) =>
      errorResult(call, `The call was denied${reason ? `: ${reason}` : "."}`),
    ),
    reasons: Object.fromEntries(denied.map(({ call, reason }) => [call.id, reason])),
  };
}

/** A decision on a call that has its result is a harmless retry. One on no call at all is a mistake. */
export function assertKnownCalls({ rows }: Draft, decisions: Decisions): void {
  if (decisions.size === 0) return;
  const known = usedCallIds(rows);
  const unknown = [...decisions.keys()].filter((id) => !known.has(id));
  if (unknown.length > 0) {
    throw badDecisions(
      "names a call that is not in the live history. Use the ids from chat.pending()",
      unknown,
    );
  }
}

function badDecisions(problem: string, callIds: string[]): TidemarkError {
  return new TidemarkError("invalid_option", `\`decisions\` ${problem}.`, { details: { callIds } });
}

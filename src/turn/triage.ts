import { hasBrokenInput } from "../anthropic/rules/streamed-reply.ts";
import { deriveHistory } from "../history/history.ts";
import type { Request } from "../history/build-request.ts";
import type { Incoming } from "../conversation/rules/incoming.ts";
import { blocksOf, type ToolCall } from "../history/row.ts";
import { untilAborted } from "../runtime/stopper.ts";
import { calledName, runnerFor, wasOffered } from "./rules/toolbox.ts";
import type { Attempt } from "./start-turn.ts";

export interface Triage {
  /** The calls that the turn answers by itself. */
  readonly toRun: readonly ToolCall[];
  /** Of those that it leaves pending, the ones that a decision can run. Undefined if it leaves none. */
  readonly awaitsApproval?: readonly string[];
}

export async function triage(
  reply: Incoming,
  request: Request,
  { code: { tools, approval }, runnable }: Attempt,
  signal: AbortSignal,
): Promise<Triage> {
  if (!blocksOf(reply.message).some((block) => block.type === "tool_use")) return { toRun: [] };
  const { openCalls } = deriveHistory([{ ...reply, seq: 1, length: 0 }], {});

  const toRun: ToolCall[] = [];
  const held: ToolCall[] = [];
  const heldToolsets = new Set<string | null | undefined>();
  for (const call of openCalls) {
    // A call to a tool that does not exist, or with half an input, is answered with an error, so that the model can correct itself.
    const isHeld =
      wasOffered(request, call) &&
      !hasBrokenInput(call) &&
      (heldToolsets.has(call.toolset_name) ||
        !runnerFor(tools, call) ||
        (approval && (await untilAborted(Promise.resolve(approval.needsApproval(call)), signal))));
    // A stopped turn starts no tool, and answers every call to say so.
    if (signal.aborted) return { toRun: openCalls };
    (isHeld ? held : toRun).push(call);
    if (isHeld && call.toolset_name) heldToolsets.add(call.toolset_name);
  }
  if (held.length === 0) return { toRun };
  return {
    toRun,
    awaitsApproval: held.filter((call) => runnable.includes(calledName(call))).map(({ id }) => id),
  };
}

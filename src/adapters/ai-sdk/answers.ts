import type { Decision, PendingCall } from "../../index.ts";
import type { Exchange } from "./exchanges.ts";
import { notesIn } from "./notes.ts";
import { isToolPart, type ToolPart, type UIMessage } from "./protocol.ts";
import { badRequest, stale } from "./refusals.ts";

/** What a posted assistant message says to the calls that are pending. */
export interface Answers {
  readonly decisions: Map<string, Decision>;
  readonly outputs: ToolPart[];
  /** It holds an answer that has been stored already. */
  readonly hasStoredAnswer: boolean;
}

const MAX_REASON_LENGTH = 2000;

/** A browser may decide on a call that awaits approval, and answer one whose tool has no `run`. Nothing else. */
export function readAnswers(
  message: UIMessage,
  pending: readonly PendingCall[],
  { rows }: Exchange,
): Answers {
  const states = new Map(pending.map(({ id, state }) => [id, state]));
  const asked = new Set(rows.flatMap((row) => row.awaitsApproval ?? []));
  const denied = new Set(rows.flatMap((row) => Object.keys(row.denied ?? {})));
  const fromBrowser = new Set(rows.flatMap((row) => Object.keys(notesIn(row.metadata).outputs ?? {})));
  const decisions = new Map<string, Decision>();
  const outputs = new Map<string, ToolPart>();
  let hasStoredAnswer = false;

  for (const part of message.parts.filter(isToolPart)) {
    const id = part.toolCallId;
    const state = states.get(id);
    if (part.state === "approval-responded") {
      const decision = decisionIn(part);
      if (state === "awaiting_approval") decisions.set(id, decision);
      else if (!asked.has(id)) {
        throw badRequest("The message decides on a call that did not ask for approval.");
      } else if (denied.has(id) === (decision === true)) throw stale();
      else hasStoredAnswer = true;
    } else if ((part.state === "output-available" && !part.preliminary) || part.state === "output-error") {
      if (state === "awaiting_result") outputs.set(id, part);
      else if (state) throw badRequest("The message has an output for a tool that runs on the server.");
      else hasStoredAnswer ||= fromBrowser.has(id);
    }
  }
  return { decisions, outputs: [...outputs.values()], hasStoredAnswer };
}

function decisionIn({ approval }: ToolPart): Decision {
  const { approved, reason } = approval ?? {};
  if (typeof approved !== "boolean") throw badRequest("An approval needs `approved`, true or false.");
  return approved || { deny: typeof reason === "string" ? reason.slice(0, MAX_REASON_LENGTH) : "" };
}

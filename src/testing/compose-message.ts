import { randomBytes } from "node:crypto";
import type { BetaMessage } from "@anthropic-ai/sdk/resources/beta/messages/messages";
import { type Draft, summaryPromptTokens } from "./drafts.ts";
import type { ValidRequest } from "./examine.ts";
import type { InputUsage } from "./prompt-cache.ts";
import { BETA } from "./rules/betas.ts";
import { countTokens, NO_TOKENS } from "./tokens.ts";

/** A fresh id in the API's style, such as `msg_…`. */
export function randomId(kind: string): string {
  return `${kind}_${randomBytes(12).toString("hex")}`;
}

/** Wraps finished content in the envelope of a response. */
export function composeMessage(draft: Draft, request: ValidRequest, input: InputUsage): BetaMessage {
  const { body, betas, dropped } = request;
  const refusalDetails = { type: "refusal", category: null, explanation: null };
  const message = {
    id: randomId("msg"),
    type: "message",
    role: "assistant",
    model: body.model,
    content: draft.content,
    container: draft.container ?? null,
    stop_reason: draft.stop_reason,
    stop_sequence: null,
    stop_details: draft.stop_details ?? (draft.stop_reason === "refusal" ? refusalDetails : null),
    usage: { service_tier: "standard", ...composeUsage(draft, request, input) },
    context_management: null,
    diagnostics: null,
    ...(betas.includes(BETA.thinkingBinding) && {
      input_transformations: dropped.map(({ path }) => ({
        type: "thinking_dropped",
        path,
        reason: "prefix_binding_mismatch",
      })),
    }),
  };
  // Tests may script blocks and stop reasons that the SDK's types have never heard of.
  return message as unknown as BetaMessage;
}

function composeUsage(draft: Draft, request: ValidRequest, input: InputUsage): object {
  const output_tokens = Math.max(1, countTokens(draft.content));
  const { iterations, ...scripted } = draft.usage ?? {};
  if (request.body.compaction) {
    const input_tokens = input.input_tokens + summaryPromptTokens(request);
    const iteration = { type: "compaction", ...input, input_tokens, output_tokens, ...scripted };
    return { ...NO_TOKENS, iterations: iterations ?? [iteration] };
  }
  const counts = { ...input, output_tokens, ...scripted };
  const ownIterations = request.betas.includes(BETA.compaction)
    ? [{ type: "message", ...counts }]
    : undefined;
  return { ...counts, iterations: iterations === undefined ? (ownIterations ?? null) : iterations };
}

import type {
  BetaOutputConfig,
  MessageCreateParamsNonStreaming,
} from "@anthropic-ai/sdk/resources/beta/messages/messages";
import { COMPACTION_BETA, requiredBetas, THINKING_BINDING_BETA } from "../anthropic/rules/betas.ts";
import { withCacheMarkers, withoutCacheMarkers } from "./cache-markers.ts";
import { sentEntries, type Entry, type History } from "./history.ts";
import { omit } from "./json.ts";
import { takesSystemMessages } from "../anthropic/rules/models.ts";
import { withoutDanglingReferences } from "./references.ts";
import type { WithheldContent } from "./withheld.ts";
import type { RequestParams } from "./settings.ts";
import { withSystemAsText } from "./system-as-text.ts";

/** The whole params for `client.beta.messages.create`, messages included. */
export type Request = MessageCreateParamsNonStreaming;

/** The summarizer's hidden thinking spends `max_tokens` too, so a chat's small limit would cut it off. */
export const MIN_SUMMARY_TOKENS = 16_384;

export interface RequestSource {
  readonly params: RequestParams;
  readonly history: History;
  /** Some thinking is no longer valid, but a tool loop needs it sent: the API is asked to drop what it must. */
  readonly dropInvalidThinking: boolean;
}

export interface BuiltRequest {
  readonly request: Request;
  /** The seq of each of its messages. */
  readonly seqs: () => number[];
  /** What it goes without. */
  readonly withheld: readonly WithheldContent[];
}

export function buildTurnRequest(source: RequestSource, containerId?: string): BuiltRequest {
  const built = assemble({ ...source, params: withCacheMarkers(source.params) }, []);
  const { container } = built.request;
  if (containerId === undefined || typeof container === "string" || container?.id) return built;
  return {
    ...built,
    request: { ...built.request, container: container ? { ...container, id: containerId } : containerId },
  };
}

export function buildSummaryRequest(
  source: RequestSource,
  { instructions, maxTokens }: { instructions: string | undefined; maxTokens: number },
): BuiltRequest {
  // The API refuses whatever shapes a reply beside `compaction`.
  const params = omit(withoutCacheMarkers(source.params), "context_management", "stop_sequences");
  if (params.tool_choice?.type === "any" || params.tool_choice?.type === "tool") delete params.tool_choice;
  if (params.output_config) params.output_config = omit(params.output_config, "format");
  if (Array.isArray(params.fallbacks)) {
    params.fallbacks = params.fallbacks.map(({ output_config: config, ...fallback }) =>
      config
        ? { ...omit(fallback, "max_tokens"), output_config: omit(config, "format") }
        : omit(fallback, "max_tokens"),
    ) as typeof params.fallbacks;
  }
  const built = assemble({ ...source, params }, [COMPACTION_BETA]);
  const request: Request = {
    ...built.request,
    max_tokens: maxTokens,
    compaction: {
      type: "summarize",
      ...(instructions?.trim() && { instructions: instructions.replace(/\p{Cs}/gu, "\ufffd") }),
    },
  };
  return { ...built, request };
}

/** The entries that a request with these tools sends, and all that it goes without. */
export function entriesToSend(
  history: History,
  tools: RequestParams["tools"],
): { entries: readonly Entry[]; withheld: WithheldContent[] } {
  const all = sentEntries(history);
  const { entries, withheld } = history.hasReferences
    ? withoutDanglingReferences(all, tools)
    : { entries: all, withheld: [] };
  return { entries, withheld: [...history.omissions.map(({ content }) => content), ...withheld] };
}

function assemble(
  { params, history, dropInvalidThinking }: RequestSource,
  extraBetas: string[],
): BuiltRequest {
  const betas = new Set([...(params.betas ?? []), ...requiredBetas(history), ...extraBetas]);
  const { entries, withheld } = entriesToSend(history, params.tools);
  const messages = entries.map(({ message }) => message);
  const request: Request = {
    ...params,
    messages: takesSystemMessages(params.model) ? messages : withSystemAsText(messages),
  };
  if (params.tools?.length === 0) delete request.tools;
  if (betas.has(COMPACTION_BETA) && params.output_config) {
    request.output_config = withoutRemainingBudget(params.output_config);
  }
  // Models that take `enabled` thinking do not check what it is bound to.
  if (dropInvalidThinking && params.thinking?.type !== "enabled") {
    const given = params.thinking?.type === "adaptive" ? params.thinking : { type: "adaptive" as const };
    request.thinking = { ...given, block_binding: { prefix_mismatch_behavior: "drop_block" } };
    betas.add(THINKING_BINDING_BETA);
  }
  if (betas.size > 0) request.betas = [...betas];
  return { request, withheld, seqs: () => entries.map(({ seq }) => seq) };
}

/** After a summary the API tracks the remaining task budget itself, and refuses a request that sets it. */
function withoutRemainingBudget(config: BetaOutputConfig): BetaOutputConfig {
  return config.task_budget ? { ...config, task_budget: omit(config.task_budget, "remaining") } : config;
}

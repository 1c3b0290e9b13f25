import { randomUUID } from "node:crypto";
import { parseBetaMessage, type ExtractParsedContentFromBetaParams } from "@anthropic-ai/sdk/lib/beta-parser";
import { acceptMessage, withFlags } from "../conversation/rules/incoming.ts";
import { blocksOf, isToolResult, type Block } from "../history/row.ts";
import { sendable } from "../history/sendable.ts";
import { malformed } from "../conversation/rules/well-formed.ts";
import type { Runtime } from "../runtime/runtime.ts";
import type { NewRow } from "../conversation/rules/draft.ts";
import { createKey, type Key } from "../conversation/rules/keys.ts";
import type { Decision, Decisions } from "../turn/rules/decisions.ts";
import type { Reply } from "../turn/stored-replies.ts";
import type { TurnObserver, TurnCall } from "../turn/turn-call.ts";
import { check, metadataJson, SCHEMAS } from "./check-options.ts";
import type { Handle } from "./handle.ts";
import type { NeedsApproval, SendOptions } from "./options.ts";
import { plainParams, type Params } from "./params.ts";
import { runTurn } from "../turn/run-turn.ts";
import { codeOf } from "./handle-options.ts";
import { TidemarkError } from "../errors.ts";
import { isPlainMessage } from "../turn/steering.ts";

/** Text, or the blocks of one user message. */
export type Input = string | readonly Block[];

/** What a turn's own `output_config.format` parses to. A format set on the store or the handle gives `unknown`. */
export type ParsedOutput<P extends Params> =
  ExtractParsedContentFromBetaParams<P> extends null ? unknown : ExtractParsedContentFromBetaParams<P>;

export async function send(
  { id, handleOptions, runtime, background }: Handle,
  given: Input | undefined,
  options: SendOptions | undefined,
  observer?: TurnObserver,
): Promise<Reply> {
  if (options !== undefined) check(SCHEMAS.send, options, observer ? "stream" : "send");
  const { key, params, decisions: givenDecisions = {}, ...rest } = options ?? {};
  const input = given === undefined ? undefined : acceptInput(given, rest);
  const decisions = new Map<string, Decision>(
    givenDecisions instanceof Map ? givenDecisions : Object.entries(givenDecisions),
  );
  runtime.api.assertAvailable();

  const { needsApproval, whenBusy = "wait" } = rest;
  // A call that leaves its message in the queue finds it again as a retry would, so it needs a key.
  const usedKey =
    key ?? (input && (whenBusy === "steer" || whenBusy === "interrupt") ? randomUUID() : undefined);
  const code = codeOf(handleOptions);
  const ownRule =
    needsApproval ??
    (!code.approval && decisions.size > 0 ? await sameToolsAsDecided(runtime, id, decisions) : undefined);

  const call: TurnCall = {
    id,
    codeSettings: code.codeSettings,
    overrides: params && plainParams(params),
    tools: params?.tools ?? code.tools,
    approval: ownRule ? { needsApproval: ownRule, scope: "call" } : code.approval,
    maxIterations: rest.maxIterations,
    input,
    key: usedKey === undefined ? undefined : keyOfTurn(usedKey, input, decisions, rest.replaceFrom),
    replaceFrom: rest.replaceFrom,
    precededBy: rest.precededBy?.map((message, index) => acceptMessage(message, `precededBy[${index}]`)),
    expectSeq: rest.expectSeq,
    decisions,
    whenBusy,
    signal: rest.signal,
    observer,
  };
  if (whenBusy === "steer" && !isPlainMessage(call)) {
    throw new TidemarkError(
      "invalid_option",
      '`whenBusy: "steer"` needs an input, and takes no tool results, `decisions` or `replaceFrom`.',
    );
  }
  if (call.precededBy && (!input || usedKey !== undefined || decisions.size > 0)) {
    throw new TidemarkError(
      "invalid_option",
      "`precededBy` needs an input, and takes no `key` or `decisions`. Nor can it steer or interrupt.",
    );
  }
  const reply = await runTurn(runtime, background, call);
  return withParsedOutput(reply, params?.output_config ?? handleOptions.params.output_config);
}

/** `enqueue` makes its keys the same way, so either call can be retried as the other. */
export function keyOfTurn(
  key: string,
  input: NewRow | undefined,
  decisions: Decisions = new Map(),
  replaceFrom?: number,
): Key {
  return createKey(key, ["send", input?.content, [...decisions], replaceFrom]);
}

/**
 * The caller passed decisions but no `needsApproval`, so further calls to the same tools also wait for
 * approval. Otherwise a model that was just denied would get through by asking again.
 */
async function sameToolsAsDecided(
  { committer }: Runtime,
  id: string,
  decisions: ReadonlyMap<string, Decision>,
): Promise<NeedsApproval> {
  const { rows } = await committer.read(id);
  const decided = rows
    .flatMap(({ message }) => blocksOf(message).filter((block) => block.type === "tool_use"))
    .filter((call) => decisions.has(call.id));
  return (call) => decided.some(({ name }) => name === call.name);
}

export function acceptInput(content: Input, { pin, metadata, messageId }: SendOptions): NewRow {
  const input = acceptMessage({ role: "user", content }, "The input");
  if (!sendable({ ...input, seq: 1, length: 0 }, {})) {
    throw malformed("The input", "is empty", "Pass some text or blocks, or no input to carry on");
  }
  if (pin && blocksOf(input.message).some(isToolResult)) {
    throw malformed(
      "The input",
      "holds tool results, which cannot be pinned",
      "Pin the content in a message of its own",
    );
  }
  return {
    ...(pin ? withFlags(input, { pinned: true }) : input),
    metadata: metadataJson(metadata),
    messageId,
  };
}

/** Parsed only now, so that a reply which fails its schema has been stored and billed like any other. */
function withParsedOutput(reply: Reply, outputConfig: Params["output_config"]): Reply {
  if (!outputConfig?.format) return reply;
  if (reply.stop_reason !== "end_turn") return { ...reply, parsed_output: null };
  const params = { output_config: outputConfig } as Parameters<typeof parseBetaMessage>[1];
  return { ...reply, ...parseBetaMessage(reply, params, { logger: console }) };
}

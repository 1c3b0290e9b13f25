import type { CodeSettings, PlainParams } from "../../conversation/rules/code-settings.ts";
import type { ToolCall } from "../../history/row.ts";
import {
  createSettings,
  DEFAULT_POLICY,
  storableParams,
  withCredentials,
  type StoredSettings,
} from "../../history/settings.ts";
import type { TurnRecord } from "../../storage/records.ts";
import { isRunnable, nameOf, type Tool } from "./toolbox.ts";

// A turn may be finished by another process. Its data goes with it, in the `options` column. Its functions
// cannot, so that column says which it had, and a process that lacks one leaves the calls pending.

/** What the running code gives a turn. */
export interface TurnCode {
  readonly codeSettings: CodeSettings;
  readonly overrides?: PlainParams | undefined;
  readonly tools: readonly Tool[];
  readonly approval: ApprovalRule | undefined;
  readonly maxIterations?: number | undefined;
}

export interface ApprovalRule {
  readonly needsApproval: (call: ToolCall) => boolean | Promise<boolean>;
  readonly scope: ApprovalScope;
}

/** Where a rule was given. */
export type ApprovalScope = "store" | "handle" | "call";

/** What the `options` column holds. */
export interface TurnOptions {
  readonly params?: PlainParams | undefined;
  /** The handle's params, where the conversation's stored settings do not say the same. */
  readonly handleParams?: PlainParams | undefined;
  readonly maxIterations?: number | undefined;
  readonly approval?: ApprovalScope | undefined;
  /** The names of the tools that had a `run`. */
  readonly runnable?: readonly string[] | undefined;
  /** Only while it is queued: it wants no reply; and the metadata to create its conversation with. */
  readonly noReply?: true | undefined;
  readonly conversationMetadata?: string | undefined;
}

/** A conversation's settings leave these out, because summaries do not use them. A turn does. */
const TURN_ONLY_PARAMS = ["container"];
const HOLD_EVERY_CALL: ApprovalRule = { needsApproval: () => true, scope: "call" };
const NARROWNESS: readonly (ApprovalScope | undefined)[] = [undefined, "store", "handle", "call"];

export function optionsOf(turn: TurnRecord | undefined): TurnOptions {
  return JSON.parse(turn?.options ?? "{}") as TurnOptions;
}

export function optionsJson(options: TurnOptions): string | null {
  const json = JSON.stringify(options);
  return json === "{}" ? null : json;
}

/** What to store of a turn's code. What an `earlier` process had stays on record, whatever this one lacks. */
export function describeCode(
  code: TurnCode,
  handleParams: PlainParams | undefined,
  earlier: TurnOptions = {},
): TurnOptions {
  const { overrides, approval, tools, maxIterations } = code;
  const runnable = new Set([...(earlier.runnable ?? []), ...tools.filter(isRunnable).map(nameOf)]);
  return {
    params: overrides && keptParams(overrides),
    handleParams: handleParams && Object.keys(handleParams).length > 0 ? keptParams(handleParams) : undefined,
    maxIterations,
    approval:
      approval !== HOLD_EVERY_CALL && standsInFor(approval?.scope, earlier.approval)
        ? approval?.scope
        : earlier.approval,
    runnable: runnable.size > 0 ? [...runnable] : undefined,
  };
}

/** The code for a caller's own retry. What it gives anew wins, and the rest is as the turn had it. */
export function codeForRetry(code: TurnCode, options: TurnOptions): TurnCode {
  const { codeSettings, overrides, tools, approval, maxIterations } = code;
  return {
    codeSettings,
    tools,
    overrides: overrides ?? (options.params && withCredentials(options.params, codeSettings.params)),
    approval: approval?.scope === "call" ? approval : rebuildApproval(approval, options),
    maxIterations: maxIterations ?? options.maxIterations,
  };
}

/** The code for a turn that someone else asked for. It keeps its own params, and borrows only functions. */
export function codeForStoredTurn(
  code: TurnCode,
  turn: TurnRecord,
  stored: StoredSettings | undefined,
): TurnCode {
  const options = optionsOf(turn);
  const isQueued = turn.status === "queued";
  const own = code.codeSettings.params;
  const { handleParams } = options;
  const kept = isQueued
    ? { ...own, ...handleParams }
    : {
        ...own,
        ...storableParams(handleParams?.model ? handleParams : { ...stored?.params, ...handleParams }),
        ...handleParams,
      };
  const params = withCredentials(JSON.parse(JSON.stringify(kept)) as PlainParams, own);
  const policy = { ...(stored?.policy ?? DEFAULT_POLICY), ...code.codeSettings.policy };
  return {
    codeSettings: {
      ...code.codeSettings,
      params,
      toStore: params.model ? createSettings(params, policy) : undefined,
    },
    overrides: options.params && withCredentials(options.params, own),
    // A tool that the turn offered with no `run` was meant for someone else to answer.
    tools: isQueued ? code.tools : code.tools.filter((tool) => options.runnable?.includes(nameOf(tool))),
    approval: rebuildApproval(code.approval, options),
    maxIterations: options.maxIterations,
  };
}

/** Two functions cannot be compared. But a call's own rule may have been stricter than any handle's. */
function rebuildApproval(
  given: ApprovalRule | undefined,
  { approval: had }: TurnOptions,
): ApprovalRule | undefined {
  return had === "call" || !standsInFor(given?.scope, had) ? HOLD_EVERY_CALL : given;
}

/** A rule stands in for one that was given in the same place, or in a broader one. */
export function standsInFor(given: ApprovalScope | undefined, had: ApprovalScope | undefined): boolean {
  return NARROWNESS.indexOf(given) >= NARROWNESS.indexOf(had);
}

/** Those of a handle's params that the conversation's stored settings would not give back. */
export function unstoredParams(
  { params, toStore }: CodeSettings,
  stored: StoredSettings | undefined,
): PlainParams {
  return toStore && toStore.hash === stored?.hash ? turnOnly(params) : params;
}

function turnOnly(params: PlainParams): PlainParams {
  return Object.fromEntries(Object.entries(params).filter(([key]) => TURN_ONLY_PARAMS.includes(key)));
}

function keptParams(params: PlainParams): PlainParams {
  return { ...storableParams(params), ...turnOnly(params) };
}

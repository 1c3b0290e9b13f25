import { createSettings, DEFAULT_POLICY, type Policy } from "../history/settings.ts";
import {
  NO_CODE_SETTINGS,
  type CodeSettings,
  type PlainParams,
} from "../conversation/rules/code-settings.ts";
import { metadataJson } from "./check-options.ts";
import type { ConversationOptions } from "./options.ts";
import { plainParams, type Params } from "./params.ts";
import type { ApprovalRule, TurnCode } from "../turn/rules/turn-options.ts";

/** The options behind a handle: as plain data for transitions, and as given, with their functions. */
export interface HandleOptions {
  readonly codeSettings: CodeSettings;
  readonly params: Params;
  /** Those of the params that the handle sets over the store's. */
  readonly ownParams?: PlainParams | undefined;
  readonly approval?: ApprovalRule | undefined;
}

export function baseHandleOptions(keepPreamble: boolean): HandleOptions {
  return { params: {}, codeSettings: { ...NO_CODE_SETTINGS, keepPreamble } };
}

/** Merges options over `base`. Settings are hashed only when they differ, so a plain handle costs nothing. */
export function extendHandleOptions(
  base: HandleOptions,
  options: ConversationOptions,
  scope: "store" | "handle",
): HandleOptions {
  const codeSettings = {
    ...base.codeSettings,
    metadata: metadataJson(options.metadata) ?? base.codeSettings.metadata,
    account: options.account ?? base.codeSettings.account,
    user: options.user ?? base.codeSettings.user,
  };
  const approval = options.needsApproval ? { needsApproval: options.needsApproval, scope } : base.approval;
  if (!options.params && !options.compaction) return { codeSettings, approval, params: base.params };

  const given = options.params && plainParams(options.params);
  if (given) codeSettings.params = { ...codeSettings.params, ...given };
  if (options.compaction) {
    codeSettings.policy = { ...codeSettings.policy, ...defined(options.compaction) } as Partial<Policy>;
  }
  if (codeSettings.params.model) {
    codeSettings.toStore = createSettings(codeSettings.params, { ...DEFAULT_POLICY, ...codeSettings.policy });
  }
  const ownParams = scope === "handle" ? given : undefined;
  return { codeSettings, approval, ownParams, params: { ...base.params, ...defined(options.params ?? {}) } };
}

/** What a handle gives to any turn. */
export function codeOf({ codeSettings, params, approval }: HandleOptions): TurnCode {
  return { codeSettings, tools: params.tools ?? [], approval };
}

function defined<T extends object>(values: T): T {
  return Object.fromEntries(Object.entries(values).filter(([, value]) => value !== undefined)) as T;
}

import { TidemarkError } from "../../errors.ts";
import {
  createSettings,
  DEFAULT_POLICY,
  withPreambleOf,
  type Policy,
  type RequestParams,
  type StoredSettings,
} from "../../history/settings.ts";
import type { Draft } from "./draft.ts";
import type { Ownership } from "../../storage/records.ts";
import { NO_OWNER } from "./ownership.ts";

export type PlainParams = Partial<RequestParams>;

/** What the running code says about a conversation: the store's options, with the handle's over them. */
export interface CodeSettings extends Ownership {
  readonly params: PlainParams;
  readonly policy: Partial<Policy> | undefined;
  /** The two above as they would be stored. Undefined without a model: the stored settings then serve. */
  readonly toStore: StoredSettings | undefined;
  readonly keepPreamble: boolean;
  readonly metadata: string | null;
}

export const NO_CODE_SETTINGS: CodeSettings = {
  params: {},
  policy: undefined,
  toStore: undefined,
  keepPreamble: false,
  metadata: null,
  ...NO_OWNER,
};

/** The params for one turn, and the part of them that outlasts it. */
export interface TurnSettings {
  readonly params: RequestParams;
  readonly settings: StoredSettings;
}

/** Passed to one call, these still change the conversation: its summaries depend on them. */
const LASTING = ["model", "system", "tools", "inference_geo", "user_profile_id", "workspace_id"] as const;
/** These are stored too when they come with `tools`, which may be invalid without them. */
const LASTING_WITH_TOOLS = [...LASTING, "mcp_servers", "betas"] as const;

/**
 * On any write, gives a new conversation the code's metadata and owners, and the code's settings if it has
 * none.
 */
export function adoptCodeSettings(draft: Draft, codeSettings: CodeSettings): void {
  if (!draft.exists) {
    draft.metadata = codeSettings.metadata;
    draft.account = codeSettings.account ?? draft.account;
    draft.user = codeSettings.user ?? draft.user;
  }
  if (!draft.settings && codeSettings.toStore) draft.useSettings(codeSettings.toStore);
}

export function relabel(
  draft: Draft,
  codeSettings: CodeSettings,
  labels: { metadata: string | undefined; account: string | undefined; user: string | undefined },
): void {
  adoptCodeSettings(draft, codeSettings);
  draft.metadata = labels.metadata ?? draft.metadata;
  draft.account = labels.account ?? draft.account;
  draft.user = labels.user ?? draft.user;
}

/** The stored policy, under whatever the code states explicitly. */
export function policyOf(stored: StoredSettings | undefined, codeSettings: CodeSettings): Policy {
  const policy = stored?.policy ?? DEFAULT_POLICY;
  return codeSettings.policy ? { ...policy, ...codeSettings.policy } : policy;
}

/** Stores a policy that the code states explicitly, so that sweeps follow it too. */
export function adoptPolicy(draft: Draft, codeSettings: CodeSettings): void {
  const { settings } = draft;
  if (!settings || !codeSettings.policy) return;
  const differs = Object.entries(codeSettings.policy).some(
    ([key, value]) => settings.policy[key as keyof Policy] !== value,
  );
  if (differs) draft.useSettings(createSettings(settings.params, policyOf(settings, codeSettings)));
}

/** Decides what a turn sends: the code's params where it has any, else the stored ones, then the call's own. */
export function resolveSettings(
  draft: Draft,
  codeSettings: CodeSettings,
  overrides: PlainParams | undefined,
): TurnSettings {
  const stored = draft.settings;
  let lasting = codeSettings.toStore ? codeSettings.params : { ...stored?.params, ...codeSettings.params };
  if (overrides) {
    const keys = (overrides.tools ? LASTING_WITH_TOOLS : LASTING).filter((key) => key in overrides);
    lasting = { ...lasting, ...Object.fromEntries(keys.map((key) => [key, overrides[key]])) };
    if (overrides.max_tokens !== undefined) lasting.max_tokens ??= overrides.max_tokens;
  }
  if (lasting.model === undefined || lasting.max_tokens === undefined) {
    const missing = lasting.model === undefined ? "model" : "max_tokens";
    throw new TidemarkError("no_params", `There is no \`${missing}\` to send. Give one in \`params\`.`);
  }

  const policy = codeSettings.toStore?.policy ?? policyOf(stored, codeSettings);
  let settings = lasting === codeSettings.params ? codeSettings.toStore! : createSettings(lasting, policy);
  let params = overrides ? { ...lasting, ...overrides } : lasting;
  // `system` and `tools` must not change during a tool loop. If the stored settings have no tools, the loop
  // was appended from elsewhere and does not depend on them.
  const keepsOldPreamble =
    codeSettings.keepPreamble || (draft.history.midTurn && stored?.params.tools !== undefined);
  if (stored && draft.lastSeq > 0 && keepsOldPreamble && stored.preambleHash !== settings.preambleHash) {
    settings = createSettings(withPreambleOf(stored.params, lasting), policy);
    params = withPreambleOf(stored.params, params);
  }
  return { params: params as RequestParams, settings };
}

import { TidemarkError } from "../errors.ts";
import { buildSummaryRequest, MIN_SUMMARY_TOKENS, type Request } from "../history/build-request.ts";
import type { Cut } from "../history/cuts.ts";
import { deriveHistory, sentEntries } from "../history/history.ts";
import { mayCompact } from "../history/models.ts";
import { withCredentials, type RequestParams, type Settings } from "../history/settings.ts";
import { estimate, plus, share } from "../history/size.ts";
import type { Trigger } from "../storage/records.ts";
import { chooseStage, chooseTarget, cutOptions } from "./choose-cut.ts";
import { adoptConfig, policyOf, type Config } from "./config.ts";
import type { Draft } from "./draft.ts";
import { capacityOf, dueAt, learnedAbout, thresholdOf } from "./due.ts";
import { closeClaim, openLedgerEntry } from "./ledger.ts";
import { toCompaction } from "./notices.ts";
import type { Claim } from "./snapshot.ts";
import { needsThinking } from "./thinking.ts";

/** A wish to compact. It may take several attempts: one for each stage, and one for each remedy. */
export interface Order {
  readonly trigger: Exclude<Trigger, "import">;
  readonly config: Config;
  readonly keepTurns?: number | undefined;
  readonly instructions?: string | undefined;
  /** A sweep's own threshold, and the latest activity that still counts as idle. */
  readonly atTokens?: number | undefined;
  readonly idleSince?: number | undefined;
  readonly batch?: true;
  /** Set from the second attempt on: the watermark that the first one aimed for. */
  readonly target?: number | undefined;
}

export type SkipReason =
  "running" | "nothing_to_compact" | "not_due" | "backing_off" | "model_unsupported" | "no_settings";

export interface Plan {
  readonly settings: Settings;
  readonly target: Cut;
  readonly stage: Cut;
  readonly messages: number;
  /** Whether a shorter stage could be tried. */
  readonly canShorten: boolean;
  /** Input tokens for this stage, and for all of them. */
  readonly stageTokens: number;
  readonly targetTokens: number;
}

/** What it takes to settle a claim, once the API has answered. */
export interface Attempt {
  readonly claim: Claim;
  readonly request: Request;
  readonly seqs: () => number[];
  readonly target: Pick<Cut, "watermark">;
  readonly stage: Pick<Cut, "summarized">;
  readonly canShorten: boolean;
}

export type Claimed = Plan & Attempt;

/** Less than this is not worth paying for unasked, and could repeat for ever under a large system prompt. */
const MIN_FRESH_SHARE = 0.25;

const WITHOUT_TOOLS = "Do not call any tool. Answer with the text of the summary alone.";
const PLAIN_INSTRUCTIONS =
  "Summarize the conversation so far, so that it can go on from the summary alone. " +
  "Keep the goals, facts, decisions, names, figures and unfinished work.";

/** Decides whether and where to cut. It changes nothing, so a dry run can call it too. */
export function planCompaction(draft: Draft, order: Order): Plan | SkipReason {
  if (draft.rows.length === 0) return "nothing_to_compact";
  const settings = draft.settings ?? order.config.settings;
  if (!settings && order.trigger === "sweep") return "no_settings";
  if (!settings) {
    throw new TidemarkError(
      "no_params",
      "This conversation has no stored model. Open the store with `params`.",
    );
  }
  const obstacle = findObstacle(draft, settings, order);
  if (obstacle) return obstacle;

  const policy = policyOf(settings, order.config);
  const threshold = thresholdOf(draft.state, settings, order.atTokens ?? policy.atTokens);
  const keepTurns = order.target === undefined ? (order.keepTurns ?? policy.keepTurns) : 0;
  const options = cutOptions(draft, settings, keepTurns, order.target);
  let target = chooseTarget(options, keepTurns, threshold);
  if (order.trigger === "overflow") target ??= options.cuts.at(-1);
  if (!target) return "nothing_to_compact";
  if (isUnasked(order) && share(options.weigh(target.fresh), threshold) < MIN_FRESH_SHARE) {
    return "nothing_to_compact";
  }

  const preamble = settings.preambleSize;
  const capacity = capacityOf(draft.state, settings.params.model);
  const budget = draft.state.remedy?.budget;
  const stage = chooseStage(options, target, { preamble, capacity, budget });
  const tokens = (cut: Cut): number => options.weigh(plus(preamble, cut.summarized)).tokens;
  const canShorten = stage !== options.cuts[0];
  const messages = draft.rows.filter(
    ({ seq, marks }) => seq > 0 && seq <= target.watermark && !marks.restates,
  ).length;
  return {
    settings,
    target,
    stage,
    messages,
    canShorten,
    stageTokens: tokens(stage),
    targetTokens: tokens(target),
  };
}

/** The first of the migration's two transactions: chooses the cut and writes a `running` ledger row. */
export function claimCompaction(
  draft: Draft,
  order: Order,
  id: string,
  leaseMs: number,
): Claimed | SkipReason {
  const plan = planCompaction(draft, order);
  if (typeof plan === "string") {
    // Left open, a dead holder's ledger row would say `running` for good.
    const { claim } = draft.state;
    if (claim && claim.expiresAt <= draft.now && plan === "nothing_to_compact") {
      closeClaim(draft, { status: "stale", error: "Its lease ran out." });
    }
    if (plan === "model_unsupported") noteUnsupportedModel(draft, order.config);
    const isExhausted =
      plan === "nothing_to_compact" && order.trigger === "sweep" && order.atTokens === undefined;
    if (isExhausted && draft.exists) draft.patch({ exhaustedAtSeq: draft.lastSeq });
    return plan;
  }
  adoptConfig(draft, order.config);

  const replaced = draft.state.claim;
  if (replaced) {
    const error = replaced.batch
      ? "It was waiting in a batch, and another took over."
      : "Its lease ran out, and another took over.";
    closeClaim(draft, { status: "stale", error });
  }
  const { trigger } = order;
  const record = openLedgerEntry(draft, { id, trigger, watermark: plan.stage.watermark, status: "running" });
  const claim: Claim = {
    record,
    expiresAt: draft.now + leaseMs,
    preambleHash: plan.settings.preambleHash,
    thinkingFloor: draft.state.thinkingFloor ?? 0,
    takeovers: replaced && !replaced.batch ? replaced.takeovers + 1 : 0,
    batch: order.batch,
  };
  draft.patch({ claim });
  draft.notices.push({ name: "compactionStarted", payload: toCompaction(draft.id, record) });
  return { ...plan, claim, ...summaryRequest(draft, order, plan.settings, plan.stage.watermark) };
}

/** Picks up a claim that another process made for a batch; undefined if it no longer stands. */
export function resumeClaim(draft: Draft, order: Order, id: string): Attempt | undefined {
  const { claim } = draft.state;
  if (claim?.record.id !== id) return undefined;
  const { watermark } = claim.record;
  const { request, seqs } = summaryRequest(draft, order, draft.settings!, watermark);
  const stage = { summarized: estimate(request.messages) };
  return { claim, request, seqs, stage, target: { watermark }, canShorten: request.messages.length > 2 };
}

/** Answers whether the claim is still held. */
export function renewClaim(draft: Draft, id: string, leaseMs: number): boolean {
  const { claim } = draft.state;
  if (claim?.record.id !== id) return false;
  draft.patch({ claim: { ...claim, expiresAt: draft.now + leaseMs } });
  return true;
}

export function noteUnsupportedModel(draft: Draft, config: Config): void {
  const model = (draft.settings ?? config.settings)!.params.model!;
  const learned = learnedAbout(model, draft.state);
  if (learned?.cannotCompact) return;
  draft.patch({ learned: { ...learned, model, cannotCompact: true } });
  draft.notices.push({
    name: "compactionSkipped",
    payload: { conversationId: draft.id, reason: "model_unsupported", model },
  });
}

function isUnasked({ trigger, target }: Order): boolean {
  return target === undefined && (trigger === "auto" || trigger === "sweep");
}

function findObstacle(draft: Draft, settings: Settings, order: Order): SkipReason | undefined {
  const { now, size, lastSeq } = draft;
  // A batch may take a day, and a live conversation does not wait for it.
  const overtakes = draft.state.claim?.batch && order.trigger !== "sweep";
  const state = overtakes ? { ...draft.state, claim: undefined } : draft.state;
  if (state.claim && state.claim.expiresAt > now) return "running";
  const isBackingOff = state.backoff !== undefined && state.backoff.until > now;
  if (isUnasked(order)) {
    const from = dueAt({ state, settings: draft.settings, size, lastSeq }, order.atTokens);
    if (from === null || draft.base.head!.updatedAt > (order.idleSince ?? Infinity)) return "not_due";
    // Once for each idle spell, unless its own policy asks for more.
    const isFreshlyCompacted = state.reshapedAtSeq === lastSeq && state.lastAttempt?.status === "applied";
    if (order.atTokens !== undefined && isFreshlyCompacted && dueAt(draft) === null) return "not_due";
    if (from > now || (isBackingOff && order.trigger === "auto")) return "backing_off";
  }
  const isFirstTry = order.target === undefined;
  if (order.trigger === "overflow" && isFirstTry && (state.backoff?.firmUntil ?? 0) > now) {
    return "backing_off";
  }
  const { model } = settings.params;
  return !mayCompact(model!) || learnedAbout(model, state)?.cannotCompact ? "model_unsupported" : undefined;
}

function summaryRequest(
  draft: Draft,
  order: Order,
  settings: Settings,
  watermark: number,
): Pick<Attempt, "request" | "seqs"> {
  const { state } = draft;
  const params = withCredentials(settings.params, order.config.params) as RequestParams;
  const rows = draft.rows.filter((row) => row.seq <= watermark);
  let history = deriveHistory(rows, state);
  const dropInvalidThinking = state.staleThinking !== undefined && needsThinking(history, params);
  if (state.staleThinking && !dropInvalidThinking) {
    history = deriveHistory(rows, { ...state, thinkingFloor: watermark });
  }

  let instructions = order.instructions ?? policyOf(settings, order.config).instructions;
  if (state.remedy?.forbidTools) {
    instructions = `${instructions?.trim() || PLAIN_INSTRUCTIONS}\n\n${WITHOUT_TOOLS}`;
  }
  const maxTokens = Math.max(MIN_SUMMARY_TOKENS, params.max_tokens ?? 0, state.remedy?.maxTokens ?? 0);
  return {
    request: buildSummaryRequest({ params, history, dropInvalidThinking }, { instructions, maxTokens }),
    seqs: () => sentEntries(history).map((entry) => entry.seq),
  };
}

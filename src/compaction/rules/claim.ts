import type { Cut } from "./cuts.ts";
import type { BuiltRequest } from "../../history/build-request.ts";
import { estimate } from "../../history/size.ts";
import { adoptCodeSettings, type CodeSettings } from "../../conversation/rules/code-settings.ts";
import type { Draft } from "../../conversation/rules/draft.ts";
import { RecoverFirst, hasInterruptedEdit } from "../../rewind/rules/roll-back.ts";
import { learnedAbout } from "./capacity.ts";
import { endCompaction, openLedgerEntry } from "./ledger.ts";
import { toCompaction } from "../../conversation/rules/notices.ts";
import { planCompaction, type CompactionJob, type Plan, type SkipReason } from "./plan-compaction.ts";
import type { CompactionLease } from "../../conversation/rules/snapshot.ts";
import { summaryRequest } from "./summary-request.ts";

/** What is needed to end an attempt once the API has responded. */
export interface Attempt extends Pick<BuiltRequest, "request"> {
  readonly lease: CompactionLease;
  readonly target: Pick<Cut, "watermark">;
  readonly stage: Pick<Cut, "summarized">;
  readonly canShorten: boolean;
}

export type ClaimedCompaction = Plan & Attempt;

/**
 * The first of a compaction's two commits: chooses the cut, takes the compaction lease and writes a
 * `running` ledger row.
 */
export function claimCompaction(
  draft: Draft,
  job: CompactionJob,
  id: string,
  leaseMs: number,
): ClaimedCompaction | SkipReason {
  if (job.trigger !== "overflow" && hasInterruptedEdit(draft.state, draft.now)) throw new RecoverFirst();
  const plan = planCompaction(draft, job);
  if (typeof plan === "string") {
    // The process that held the compaction lease has died. Close its ledger row, or it would say `running`
    // for ever.
    const { compactionLease: lease } = draft.state;
    if (lease && lease.expiresAt <= draft.now && plan === "nothing_to_compact") {
      endCompaction(draft, { status: "stale", error: "Its lease ran out." });
    }
    if (plan === "model_unsupported") noteUnsupportedModel(draft, job.codeSettings);
    const isExhausted =
      plan === "nothing_to_compact" && job.trigger === "sweep" && job.atTokens === undefined;
    if (isExhausted && draft.exists) draft.patch({ exhaustedAtSeq: draft.lastSeq });
    return plan;
  }
  adoptCodeSettings(draft, job.codeSettings);
  draft.useSettings(plan.settings);

  const replaced = draft.state.compactionLease;
  if (replaced) {
    const error = replaced.batch
      ? "It was waiting in a batch, and another took over."
      : "Its lease ran out, and another took over.";
    endCompaction(draft, { status: "stale", error });
  }
  const { trigger } = job;
  const record = openLedgerEntry(draft, { id, trigger, watermark: plan.stage.watermark, status: "running" });
  const lease: CompactionLease = {
    record,
    expiresAt: draft.now + leaseMs,
    preambleHash: plan.settings.preambleHash,
    thinkingFloor: draft.state.thinkingFloor ?? 0,
    takeovers: replaced && !replaced.batch ? replaced.takeovers + 1 : 0,
    batch: job.batch,
  };
  draft.patch({ compactionLease: lease });
  draft.notices.push({ name: "compactionStarted", payload: toCompaction(draft.id, record) });
  return { ...plan, lease, ...summaryRequest(draft, job, plan.settings, plan.stage.watermark) };
}

/** Resumes an attempt that was submitted in a batch. Returns undefined if it has lost the compaction lease. */
export function resumeCompaction(draft: Draft, job: CompactionJob, id: string): Attempt | undefined {
  const { compactionLease: lease } = draft.state;
  if (lease?.record.id !== id) return undefined;
  const { watermark } = lease.record;
  const { request } = summaryRequest(draft, job, draft.settings!, watermark);
  const stage = { summarized: estimate(request.messages) };
  return { lease, request, stage, target: { watermark }, canShorten: request.messages.length > 2 };
}

export function renewCompactionLease(draft: Draft, id: string, leaseMs: number): void {
  const { compactionLease: lease } = draft.state;
  if (lease?.record.id === id) draft.patch({ compactionLease: { ...lease, expiresAt: draft.now + leaseMs } });
}

export function noteUnsupportedModel(draft: Draft, codeSettings: CodeSettings): void {
  const model = (draft.settings ?? codeSettings.toStore)!.params.model!;
  const learned = learnedAbout(model, draft.state);
  if (learned?.cannotCompact) return;
  draft.patch({ learned: { ...learned, model, cannotCompact: true } });
  draft.notices.push({
    name: "compactionSkipped",
    payload: { conversationId: draft.id, reason: "model_unsupported", model },
  });
}

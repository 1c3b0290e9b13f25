import { randomUUID } from "node:crypto";
import { Diagnosis } from "../repair/diagnosis.ts";
import { explainRefusedSummary } from "../repair/refused-summary.ts";
import { addTokens, billedTokens, NO_TOKENS, type TokenCounts } from "../billing/rules/tokens.ts";
import type { ConversationIdentity } from "../anthropic/api.ts";
import type { Client } from "../anthropic/client.ts";
import { recordDetachedUsage, identityOf, type Runtime } from "../runtime/runtime.ts";
import { afterRecovery } from "../rewind/roll-back.ts";
import { Stopper } from "../runtime/stopper.ts";
import { traced } from "../runtime/telemetry.ts";
import { recordBill, type Bill } from "../billing/rules/bills.ts";
import { claimCompaction, renewCompactionLease, type ClaimedCompaction } from "./rules/claim.ts";
import type { CompactionJob, SkipReason } from "./rules/plan-compaction.ts";
import type { Compaction } from "../conversation/rules/notices.ts";
import {
  endAttemptWithFault,
  endAttemptWithReply,
  type AttemptFault,
  type AttemptOutcome,
} from "./rules/end-attempt.ts";
import {
  localFailure,
  summarize,
  type Pace,
  type SummarizeOptions,
  type SummaryResult,
} from "./summarize.ts";

/** The result of a compaction job: why it was skipped, or how its last attempt ended. */
export type Run = { readonly usage: TokenCounts } & (
  | { readonly skipped: SkipReason; readonly last?: undefined }
  | {
      readonly skipped?: undefined;
      readonly last: Compaction;
      readonly failure?: { readonly fault: AttemptFault; readonly error: unknown } | undefined;
    }
);

export interface RunOptions {
  readonly signal?: AbortSignal | undefined;
  readonly pace?: Pace;
  readonly client?: Client;
  /** Asked before each attempt but the first. */
  readonly mayContinue?: (job: CompactionJob) => Promise<boolean>;
}

/**
 * Runs a compaction: takes the lease, gets a summary and swaps it in. It repeats for each further stage or
 * remedy.
 */
export async function runCompaction(
  runtime: Runtime,
  id: string,
  first: CompactionJob,
  options: RunOptions = {},
): Promise<Run> {
  const { leases, activity, api } = runtime;
  api.assertAvailable();
  const stopper = new Stopper(activity.interrupted, options.signal);
  const { signal } = stopper;
  let run: Run | undefined;
  let diagnosis: Diagnosis | undefined;
  try {
    for (let next: CompactionJob | undefined = first; next;) {
      signal.throwIfAborted();
      const job: CompactionJob = next;
      const { claimed, identity } = await commitClaim(runtime, id, job, leases.ms);
      if (typeof claimed === "string") return run ?? { skipped: claimed, usage: NO_TOKENS };

      const { client, pace } = options;
      const admit = pace && ((): Promise<boolean> => pace.admit());
      const current = (diagnosis ??= new Diagnosis(runtime, {
        identity,
        kind: "compaction",
        signal,
        client,
        admit,
      }));
      const explain: SummarizeOptions["explain"] = (call, refusal) =>
        explainRefusedSummary(current, { id, job, claimed, call, refusal });
      const attributes = {
        "gen_ai.conversation.id": id,
        "tidemark.trigger": job.trigger,
        "tidemark.watermark": claimed.lease.record.watermark,
      };
      const { summary, outcome } = await traced(
        "compaction",
        attributes,
        () => attempt(runtime, identity, job, claimed, { client, pace, signal, explain }),
        (result) => ({ "tidemark.outcome": result.outcome.compaction.status }),
      );
      const usage = [billedTokens(summary.reply?.usage), current.takeUsage()].reduce(
        addTokens,
        run?.usage ?? NO_TOKENS,
      );
      if (summary.reply) diagnosis = undefined;
      run = { last: outcome.compaction, failure: summary.reply ? undefined : summary, usage };
      next = outcome.next;
      if (next && options.mayContinue && !(await options.mayContinue(next))) break;
    }
    return run!;
  } finally {
    stopper.dispose();
  }
}

export function commitClaim(
  { committer }: Runtime,
  id: string,
  job: CompactionJob,
  leaseMs: number,
): Promise<{ claimed: ClaimedCompaction | SkipReason; identity: ConversationIdentity }> {
  const compactionId = randomUUID();
  return afterRecovery(committer, id, (draft) => ({
    claimed: claimCompaction(draft, job, compactionId, leaseMs),
    identity: identityOf(draft),
  }));
}

async function attempt(
  runtime: Runtime,
  identity: ConversationIdentity,
  job: CompactionJob,
  claimed: ClaimedCompaction,
  options: SummarizeOptions,
): Promise<{ summary: SummaryResult; outcome: AttemptOutcome }> {
  const { leases } = runtime;
  const release = leases.hold({
    id: identity.id,
    renew: (draft) => renewCompactionLease(draft, claimed.lease.record.id, leases.ms),
  });
  try {
    const summary = await summarize(runtime, identity, claimed.request, options);
    return { summary, outcome: await endAttempt(runtime, identity, job, claimed, summary) };
  } finally {
    release();
  }
}

async function endAttempt(
  runtime: Runtime,
  identity: ConversationIdentity,
  job: CompactionJob,
  claimed: ClaimedCompaction,
  summary: SummaryResult,
): Promise<AttemptOutcome> {
  const { committer } = runtime;
  if (!summary.reply) {
    return committer.transact(identity.id, (draft) =>
      endAttemptWithFault(draft, job, claimed, summary.fault),
    );
  }

  const bill: Bill = { kind: "compaction", envelope: summary.reply, requestId: summary.requestId };
  try {
    const outcome = await committer.transact(identity.id, (draft) => {
      const result = endAttemptWithReply(draft, job, claimed, summary.reply);
      if (result.compaction.status !== "stale") recordBill(draft, bill);
      return result;
    });
    // The conversation may be gone, and a commit would bring it back.
    if (outcome.compaction.status === "stale") await recordDetachedUsage(runtime, identity, bill);
    return outcome;
  } catch (error) {
    // A nearly full disk may refuse the swap but accept these small writes. They record the cost and start a
    // back-off, so the summary is not paid for again at once.
    await recordDetachedUsage(runtime, identity, bill);
    await endAttempt(runtime, identity, job, claimed, localFailure(error)).catch(() => {});
    throw error;
  }
}

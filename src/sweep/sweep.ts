import { setMaxListeners } from "node:events";
import { peekPlan } from "../compaction/compact-now.ts";
import { runCompaction } from "../compaction/run-compaction.ts";
import { describe } from "../anthropic/rules/faults.ts";
import type { AttemptFault } from "../compaction/rules/end-attempt.ts";
import { promptTokens, type TokenCounts } from "../billing/rules/tokens.ts";
import type { Client } from "../anthropic/client.ts";
import type { Runtime } from "../runtime/runtime.ts";
import { Stopper } from "../runtime/stopper.ts";
import type { SweepStopReason, SweepDetail, SweepReport } from "./report.ts";
import { parseState } from "../conversation/codec.ts";
import { traced } from "../runtime/telemetry.ts";
import {
  scanConversations,
  type MetadataFilter,
  type OwnerFilter,
} from "../storage/queries/conversations.ts";
import type { ConversationRecord } from "../storage/records.ts";
import type { CompactionJob } from "../compaction/rules/plan-compaction.ts";
import { NO_CODE_SETTINGS, type PlainParams } from "../conversation/rules/code-settings.ts";
import { Allowance } from "./allowance.ts";
import { ClientHealth } from "./client-health.ts";
import { collectBatches } from "./collect-batches.ts";
import { detailOf, Tally, type SweepProgressListener } from "./tally.ts";
import { BatchSubmitter } from "./submit-batches.ts";
import { Throttle } from "./throttle.ts";
import { tidyUp } from "./tidy-up.ts";

export interface SweepOptions extends OwnerFilter {
  /** Compacts conversations of at least this size. Without it, each is due by its own stored policy. */
  minTokens?: number | undefined;
  /** Only those with no new message for this long. */
  idleMs?: number | undefined;
  metadata?: MetadataFilter | undefined;
  /** How many summaries run at once. Default 4. */
  concurrency?: number | undefined;
  requestsPerMinute?: number | undefined;
  /** The most conversations to compact. */
  limit?: number | undefined;
  /** No request starts that would, by its estimate, take the sweep past this. */
  maxInputTokens?: number | undefined;
  /** Submits the summaries as Message Batches, at half price, for a later sweep to collect. */
  batch?: boolean | undefined;
  /** Reports what it would send, and neither calls nor writes. */
  dryRun?: boolean | undefined;
  /** Starts nothing more. Summaries in flight are paid for, so they finish. */
  signal?: AbortSignal | undefined;
  onProgress?: SweepProgressListener | undefined;
}

const DEFAULT_CONCURRENCY = 4;

/** Only the MCP tokens in `params` are used. Each conversation is summarized under its own stored settings. */
export function sweep(runtime: Runtime, params: PlainParams, options: SweepOptions): Promise<SweepReport> {
  if (!options.dryRun) runtime.api.assertAvailable();
  return traced(
    "sweep",
    {},
    () => new Sweep(runtime, params, options).run(),
    (report) => ({
      "tidemark.outcome": report.stopped,
      "tidemark.sweep.applied": report.applied,
      "tidemark.sweep.failed": report.failed + report.noSummary,
    }),
  );
}

/**
 * Sweeps on many machines need no leader. If two reach the same conversation, only one gets its compaction
 * lease.
 */
class Sweep {
  readonly #runtime: Runtime;
  readonly #options: SweepOptions;
  readonly #job: CompactionJob;
  readonly #stopper: Stopper;
  readonly #tally: Tally;
  readonly #throttle: Throttle;
  readonly #allowance: Allowance;
  readonly #health = new ClientHealth();
  readonly #batches: BatchSubmitter;

  constructor(runtime: Runtime, params: PlainParams, options: SweepOptions) {
    const { minTokens: atTokens, idleMs, concurrency = DEFAULT_CONCURRENCY, onProgress } = options;
    const idleSince = idleMs === undefined ? undefined : runtime.committer.db.now() - idleMs;
    this.#runtime = runtime;
    this.#options = options;
    this.#job = { trigger: "sweep", codeSettings: { ...NO_CODE_SETTINGS, params }, atTokens, idleSince };
    this.#stopper = new Stopper(runtime.activity.closing, options.signal);
    setMaxListeners(0, this.#stopper.signal);
    this.#tally = new Tally((detail, report) => runtime.events.guard(() => onProgress?.(detail, report)));
    this.#throttle = new Throttle(concurrency, options.requestsPerMinute, this.#stopper.signal);
    this.#allowance = new Allowance(options.limit, options.maxInputTokens);
    this.#batches = new BatchSubmitter(runtime, this.#job, this.#throttle, (detail, client, fault) =>
      this.#record(detail, client, fault),
    );
  }

  async run(): Promise<SweepReport> {
    const { queue } = this.#throttle;
    const { report } = this.#tally;
    let cutShort = false;
    try {
      if (!this.#options.dryRun) {
        await tidyUp(this.#runtime.committer);
        await collectBatches(this.#runtime, this.#job, this.#tally, this.#stopper.signal);
      }
      for await (const conversation of this.#candidates()) {
        await queue.onSizeLessThan(1);
        // Those still running may yet be skipped, and give their place back.
        if (this.#allowance.exhausted === "limit") await queue.onIdle();
        if ((cutShort = this.#reasonToStop() !== undefined)) break;
        this.#allowance.takeConversation();
        void queue.add(() => this.#visit(conversation));
      }
    } finally {
      await queue.onIdle();
      await this.#batches.flush().finally(() => this.#stopper.dispose());
    }
    const reason = this.#reasonToStop();
    report.stopped = reason && (cutShort || reason !== "limit") ? reason : "done";
    return report;
  }

  #candidates(): AsyncIterable<ConversationRecord> {
    const { db } = this.#runtime.committer;
    const { metadata, account, user, minTokens } = this.#options;
    const filter = { metadata, account, user, idleSince: this.#job.idleSince };
    if (minTokens !== undefined) return scanConversations(db, { ...filter, minTokens }, "id");
    return scanConversations(db, { ...filter, dueBy: db.now() }, "due");
  }

  #reasonToStop(): SweepStopReason | undefined {
    const { activity, api } = this.#runtime;
    if (this.#stopper.signal.aborted) return activity.closing.aborted ? "closed" : "aborted";
    if (this.#tally.report.stoppedClients.length > 0 && !api.variesByConversation) return "client_failed";
    return this.#allowance.exhausted;
  }

  /** Never throws: one bad conversation must not end the sweep. */
  async #visit(conversation: ConversationRecord): Promise<void> {
    const { id } = conversation;
    try {
      const reason = this.#reasonToStop();
      const isWanted = reason === undefined || reason === "limit";
      const counts = isWanted && (await this.#runtime.committer.visit(id, () => this.#compact(conversation)));
      if (!counts) this.#allowance.returnConversation();
    } catch (error) {
      // This does not count toward the limit. It cost nothing, and a few such conversations could use up
      // every sweep's limit.
      this.#allowance.returnConversation();
      this.#tally.add({ id, status: "failed", reason: describe(error) });
    }
  }

  /** Returns whether the conversation counts toward the limit. */
  async #compact(conversation: ConversationRecord): Promise<boolean> {
    const { id } = conversation;
    const { dryRun, batch } = this.#options;
    if (dryRun) return this.#plan(id);
    const client = await this.#runtime.api.clientFor(conversation);
    if (await this.#health.isStopped(client)) return this.#skip(id, "client_stopped");
    if (batch && !client.beta.messages.batches) return this.#skip(id, "batches_unsupported");

    let reserved = 0;
    const affords = async (job: CompactionJob): Promise<boolean> => {
      if (!this.#allowance.capsTokens) return true;
      const plan = await peekPlan(this.#runtime, id, job);
      const tokens = typeof plan === "string" ? 0 : plan.stageTokens;
      if (!this.#allowance.takeTokens(tokens)) return false;
      reserved += tokens;
      return true;
    };
    if (!(await affords(this.#job))) return this.#skip(id, "max_input_tokens");
    if (batch && !parseState(conversation.state).remedy?.unbatched) return this.#batches.add(id, client);

    const mayContinue = async (job: CompactionJob): Promise<boolean> =>
      !this.#stopper.signal.aborted && affords(job);
    const run = await runCompaction(this.#runtime, id, this.#job, {
      client,
      pace: this.#throttle,
      mayContinue,
    });
    this.#allowance.returnTokens(reserved - promptTokens(run.usage));
    if (run.skipped) return this.#skip(id, run.skipped);
    if (!run.failure) this.#throttle.succeeded();
    this.#record(detailOf(id, run.last, promptTokens(run.usage)), client, run.failure?.fault, run.usage);
    return true;
  }

  async #plan(id: string): Promise<boolean> {
    const plan = await peekPlan(this.#runtime, id, this.#job);
    if (typeof plan === "string") return this.#skip(id, plan);
    if (!this.#allowance.takeTokens(plan.targetTokens)) return this.#skip(id, "max_input_tokens");
    this.#tally.add({
      id,
      status: "planned",
      watermark: plan.target.watermark,
      inputTokens: plan.targetTokens,
    });
    return true;
  }

  #skip(id: string, reason: string): false {
    this.#tally.add({ id, status: "skipped", reason });
    return false;
  }

  #record(detail: SweepDetail, client: Client, fault: AttemptFault | undefined, usage?: TokenCounts): void {
    if (
      (fault || detail.status === "applied" || detail.status === "submitted") &&
      this.#health.note(client, fault)
    ) {
      this.#tally.report.stoppedClients.push(fault!.description);
    }
    this.#tally.add(detail, usage);
  }
}

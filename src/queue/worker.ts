import PQueue from "p-queue";
import { describe, classifyFault } from "../anthropic/rules/faults.ts";
import { hasCode } from "../errors.ts";
import type { Runtime } from "../runtime/runtime.ts";
import { Stopper } from "../runtime/stopper.ts";
import { selectInterrupted, selectReady } from "../storage/queries/queue.ts";
import { selectTurn } from "../storage/queries/turns.ts";
import { TurnTaken } from "../turn/open-turn.ts";
import { nextJob, recordFailedStart, type Job, type Patience } from "./next-job.ts";

/** What a worker has done. */
export interface WorkReport {
  /** Turns that it ran to their end: done, waiting for a call's answer, or stopped. */
  finished: number;
  /** Turns that failed or were given up on, and tries at starting one that threw. */
  failed: number;
  /** How many of those two had been interrupted. */
  resumed: number;
}

export interface WorkerSettings extends Patience {
  readonly concurrency: number;
  readonly signal: AbortSignal | undefined;
  /** Runs the job's turn with the application's code. */
  run(job: Job): Promise<unknown>;
}

const POLL_MS = 100;
/** Looking for interrupted turns reads every running one, so it is done less often. */
const INTERRUPTED_POLL_MS = 500;
/** How long a conversation is left alone after an error that no turn has recorded. */
const REST_MS = 5000;
const BAD_ACCOUNT_REST_MS = 60_000;

/** Workers need no leader. If two pick the same turn, only one gets its lease. */
export class Worker {
  readonly #runtime: Runtime;
  readonly #settings: WorkerSettings;
  readonly #queue: PQueue;
  readonly #stopper: Stopper;
  readonly #report: WorkReport = { finished: 0, failed: 0, resumed: 0 };
  readonly #active = new Set<string>();
  /** Until when each conversation is left alone. */
  readonly #resting = new Map<string, number>();
  #lookedForInterruptedAt = -Infinity;
  #allRestingUntil = 0;
  #visits = 0;
  #wake: (() => void) | undefined;

  constructor(runtime: Runtime, settings: WorkerSettings) {
    this.#runtime = runtime;
    this.#settings = settings;
    this.#queue = new PQueue({ concurrency: settings.concurrency });
    this.#stopper = new Stopper(runtime.activity.closing, settings.signal);
    this.#stopper.signal.addEventListener("abort", () => this.#wake?.());
  }

  /** It starts nothing more, and `run` resolves when its turns have ended. */
  stop(): void {
    this.#stopper.stop(new Error("The worker was stopped."));
  }

  async run(until: "stopped" | "nothing_left"): Promise<WorkReport> {
    const isOnce = until === "nothing_left";
    try {
      while (!this.#stopper.signal.aborted) {
        const [visits, wasIdle] = [this.#visits, this.#active.size === 0];
        const found = await this.#startJobs(isOnce).catch((error: unknown) => {
          if (isOnce) throw error;
          this.#runtime.events.emit("error", { error });
          return undefined;
        });
        if (isOnce && wasIdle && found === 0) break;
        // A turn that has just ended may have made way for the next.
        if (!found && visits === this.#visits) await this.#pause(found === undefined ? REST_MS : POLL_MS);
      }
    } finally {
      await this.#queue.onIdle();
      this.#stopper.dispose();
    }
    return this.#report;
  }

  /** Returns how many it started. It takes no more than it can run now, which leaves the rest to other workers. */
  async #startJobs(isOnce: boolean): Promise<number> {
    const { db } = this.#runtime.committer;
    const room = this.#settings.concurrency - this.#active.size;
    const now = performance.now();
    if (room === 0 || now < this.#allRestingUntil) return 0;
    // A single run tries each conversation that throws only once.
    for (const [id, until] of this.#resting) if (!isOnce && until <= now) this.#resting.delete(id);
    const except = [...this.#active, ...this.#resting.keys()];

    const isTime =
      now - this.#lookedForInterruptedAt >= INTERRUPTED_POLL_MS || (isOnce && this.#active.size === 0);
    const interrupted = isTime ? await selectInterrupted(db, except, room) : [];
    if (isTime && interrupted.length < room) this.#lookedForInterruptedAt = now;
    const ready = interrupted.length < room ? await selectReady(db, except, room - interrupted.length) : [];

    const ids = new Set(this.#stopper.signal.aborted ? [] : [...interrupted, ...ready].map(({ id }) => id));
    for (const id of ids) {
      this.#active.add(id);
      void this.#queue.add(() => this.#visit(id));
    }
    return ids.size;
  }

  async #visit(id: string): Promise<void> {
    const { committer, events } = this.#runtime;
    try {
      const job = await nextJob(committer, id, this.#settings);
      if (typeof job === "string") this.#report[job]++;
      else if (job) await this.#runJob(job);
    } catch (error) {
      this.#resting.set(id, performance.now() + REST_MS);
      events.emit("error", { error, conversationId: id });
    } finally {
      this.#active.delete(id);
      this.#visits++;
      this.#wake?.();
    }
  }

  async #runJob(job: Job): Promise<void> {
    const { activity, committer, events } = this.#runtime;
    const { id } = job.identity;
    const failure = await this.#settings.run(job).then(
      () => undefined,
      (error: unknown) => ({ error }),
    );
    const { error } = failure ?? {};
    const isShutdown = hasCode(error, "closed") && activity.closing.aborted;
    if (isShutdown || error instanceof TurnTaken || hasCode(error, "lease_lost")) return;

    const turn = await selectTurn(committer.db, id, job.turn.id);
    if (!turn) return;
    const hasFailed = turn.status === "failed" || (failure !== undefined && turn.finishedAt === null);
    this.#report[hasFailed ? "failed" : "finished"]++;
    if (job.turn.status !== "queued") this.#report.resumed++;
    if (!failure || !hasFailed) return;
    if (classifyFault(error).kind === "account") this.#spareQueue(id);
    if (turn.status === "failed") return events.emit("error", { error, conversationId: id });
    await recordFailedStart(committer, job, describe(error));
    throw error;
  }

  /** A bad key or a spent limit would fail every queued turn, one after another. */
  #spareQueue(id: string): void {
    const until = performance.now() + BAD_ACCOUNT_REST_MS;
    if (this.#runtime.api.variesByConversation) this.#resting.set(id, until);
    else this.#allRestingUntil = until;
  }

  #pause(ms: number): Promise<void> {
    if (this.#stopper.signal.aborted) return Promise.resolve();
    return new Promise((resolve) => {
      const timer = setTimeout(resolve, ms);
      this.#wake = () => {
        clearTimeout(timer);
        resolve();
      };
    });
  }
}

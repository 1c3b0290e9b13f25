import { z } from "zod";
import { Background } from "../compaction/background.ts";
import { Activity } from "../runtime/activity.ts";
import { Api } from "../anthropic/api.ts";
import { Committer } from "../conversation/committer.ts";
import { EVENT_NAMES, Events, type StoreListener, type StoreEvents } from "../runtime/events.ts";
import { KeyedLock } from "../conversation/keyed-lock.ts";
import { Leases } from "../conversation/leases.ts";
import type { Runtime } from "../runtime/runtime.ts";
import type { SweepReport } from "../sweep/report.ts";
import type { Storage } from "../storage/storage.ts";
import { schedule, type Schedule, type ScheduleOptions } from "../sweep/schedule.ts";
import { sweep, type SweepOptions } from "../sweep/sweep.ts";
import { callback, check, checkId, SCHEMAS } from "./check-options.ts";
import { checkStore, type CheckOptions, type CheckReport } from "../reports/check.ts";
import { Conversation } from "./conversation.ts";
import { list, type ListOptions, type Page } from "../reports/list.ts";
import type { CloseOptions, ConversationOptions, StoreOptions } from "./options.ts";
import { extendHandleOptions, type HandleOptions } from "./handle-options.ts";
import { prune, type PruneOptions, type PruneReport } from "../retention/prune.ts";
import { search, type SearchHit, type SearchOptions } from "../search/search.ts";
import type { ConversationInfo } from "../reports/status.ts";
import { readStoreUsage, type UsageOptions, type UsageRow } from "../billing/usage.ts";
import { createWorker, type RunningWorker, type WorkOptions } from "./work.ts";
import type { Worker, WorkReport } from "../queue/worker.ts";
import { Feeds } from "../follow/feeds.ts";
import { Publisher } from "../follow/publisher.ts";
import { turnIds } from "../turn/rules/turn-id.ts";
import { erase, type EraseOptions } from "../retention/erase.ts";
import { exportOwned } from "../transfer/export-owned.ts";
import type { ExportRecord } from "../transfer/records.ts";
import type { OwnerFilter } from "../storage/queries/conversations.ts";

const SUBSCRIPTION = z.tuple([z.enum(EVENT_NAMES), callback]);

/** An open database of conversations. Open one for each process, and share it. */
export class Store {
  readonly #storage: Storage;
  readonly #runtime: Runtime;
  readonly #background: Background;
  readonly #handleOptions: HandleOptions;
  #closed: Promise<void> | undefined;

  /** @internal */
  constructor(
    storage: Storage,
    handleOptions: HandleOptions,
    options: StoreOptions & { leaseMs: number; waitMs: number },
  ) {
    const events = new Events();
    const activity = new Activity();
    const committer = Committer.on(storage, events, activity.interrupted);
    this.#runtime = {
      committer,
      events,
      leases: new Leases(committer, options.leaseMs),
      api: new Api(options.client, options.beforeRequest),
      activity,
      arrivals: new KeyedLock(),
      waitMs: options.waitMs,
      enqueues: new KeyedLock(),
      newTurnId: turnIds(),
      publisher: new Publisher(storage, activity),
      feeds: new Feeds(committer, activity, Math.max(options.waitMs, options.leaseMs)),
    };
    this.#background = new Background();
    this.#storage = storage;
    this.#handleOptions = handleOptions;
  }

  /**
   * A handle, with no I/O. The first write creates the conversation.
   *
   * @example
   * ```ts
   * const chat = store.conversation("support-42", { account: "acme", metadata: { topic: "billing" } });
   * ```
   */
  conversation(id: string, options?: ConversationOptions): Conversation {
    checkId(id);
    if (options !== undefined) check(SCHEMAS.conversation, options, "conversation");
    const handleOptions = options
      ? extendHandleOptions(this.#handleOptions, options, "handle")
      : this.#handleOptions;
    return new Conversation({ id, handleOptions, runtime: this.#runtime, background: this.#background });
  }

  /**
   * Runs queued turns and resumes interrupted ones, until it is stopped or the store closes. Any number may run.
   *
   * @example
   * ```ts
   * const worker = store.work({ conversation: ({ id, account }) => store.conversation(id, { account }) });
   * await worker.stop();
   * ```
   */
  work(options: WorkOptions = {}): RunningWorker {
    check(SCHEMAS.work, options, "work");
    const worker = this.#worker(options);
    const done = this.#runtime.activity.track(() => worker.run("stopped"));
    return {
      async stop() {
        worker.stop();
        await done;
      },
    };
  }

  /** Does what `work` does until nothing is left, for cron and serverless. */
  workOnce(options: WorkOptions = {}): Promise<WorkReport> {
    return this.#call(SCHEMAS.work, options, "workOnce", () => this.#worker(options).run("nothing_left"));
  }

  /**
   * Compacts the conversations that are due, from what is stored alone. Any number may run at once.
   *
   * @example
   * ```ts
   * const report = await store.sweep({ idleMs: 60 * 60_000, limit: 100 });
   * console.log(report.applied, report.failed);
   * ```
   */
  sweep(options: SweepOptions = {}): Promise<SweepReport> {
    return this.#call(SCHEMAS.sweep, options, "sweep", () =>
      sweep(this.#runtime, this.#handleOptions.codeSettings.params, options),
    );
  }

  /** Sweeps on a cron schedule, with an optional seconds field, until it is stopped or the store closes. */
  schedule(cron: string, options: ScheduleOptions = {}): Schedule {
    check(SCHEMAS.schedule, [cron, options], "schedule");
    return schedule(this.#runtime, this.#handleOptions.codeSettings.params, cron, options);
  }

  /**
   * A page of conversations.
   *
   * @example
   * ```ts
   * const page = await store.list({ account: "acme" });
   * if (page.next) await store.list({ account: "acme", cursor: page.next });
   * ```
   */
  list(options: ListOptions = {}): Promise<Page<ConversationInfo>> {
    return this.#call(SCHEMAS.list, options, "list", () => list(this.#runtime.committer, options));
  }

  /**
   * The live and summarized messages that hold all of the words, in any case. There is no query syntax.
   *
   * @example
   * ```ts
   * const { items } = await store.search("refund invoice", { account: "acme" });
   * for (const hit of items) console.log(hit.conversationId, hit.seq, hit.snippet);
   * ```
   */
  search(words: string, options: SearchOptions = {}): Promise<Page<SearchHit>> {
    return this.#call(SCHEMAS.search, [words, options], "search", () =>
      search(this.#runtime.committer, words, options),
    );
  }

  /** Reads everything, and names each stored invariant that does not hold. */
  check(options: CheckOptions = {}): Promise<CheckReport> {
    const { committer, events, activity } = this.#runtime;
    return this.#call(SCHEMAS.check, options, "check", () =>
      checkStore(committer, (report) => {
        options.signal?.throwIfAborted();
        activity.closing.throwIfAborted();
        events.guard(() => options.onProgress?.(report));
      }),
    );
  }

  /** The tokens that were billed, by day, account, model and kind. */
  usage(options: UsageOptions = {}): Promise<UsageRow[]> {
    return this.#call(SCHEMAS.usage, options, "usage", () => readStoreUsage(this.#storage, options));
  }

  /** Deletes idle conversations, old archived rows, or both, in short steps. */
  prune(options: PruneOptions): Promise<PruneReport> {
    return this.#call(SCHEMAS.prune, options, "prune", () => prune(this.#runtime, options));
  }

  /** The export of each conversation that an owner has, or of all, one after another. */
  async *export(owner: OwnerFilter = {}): AsyncGenerator<ExportRecord, void> {
    check(SCHEMAS.export, owner, "export");
    yield* this.#runtime.activity.inSteps(exportOwned(this.#runtime.committer, owner));
  }

  /**
   * Deletes all that an account or a user has, in short steps. Usage rows keep their account and lose their user.
   *
   * @example
   * ```ts
   * await store.erase({ account: "acme", user: "user-17" });
   * ```
   */
  erase(options: EraseOptions): Promise<PruneReport> {
    return this.#call(SCHEMAS.erase, options, "erase", () => erase(this.#runtime, options));
  }

  /** Gives back the space of what was deleted. On SQLite it rewrites the file, and blocks until it is done. */
  vacuum(): Promise<void> {
    return this.#runtime.activity.call(() => this.#storage.vacuum());
  }

  /** Listens for an event, and returns a function that stops listening. */
  on<Name extends keyof StoreEvents>(event: Name, listener: StoreListener<Name>): () => void {
    check(SUBSCRIPTION, [event, listener], "on");
    return this.#runtime.events.on(event, listener);
  }

  /** Resolves once no background compaction is running or waiting. */
  idle(): Promise<void> {
    return this.#background.idle();
  }

  /**
   * Refuses new calls, lets running turns and summaries finish, and closes the database if it opened it.
   *
   * @example
   * ```ts
   * await store.close({ timeoutMs: 10_000 });
   * ```
   */
  async close(options: CloseOptions = {}): Promise<void> {
    check(SCHEMAS.close, options, "close");
    this.#closed ??= this.#shutDown();
    const { timeoutMs } = options;
    await (timeoutMs === undefined ? this.#closed : this.#runtime.activity.hurry(this.#closed, timeoutMs));
  }

  #worker(options: WorkOptions): Worker {
    return createWorker(this.#runtime, options, ({ id }) => this.conversation(id));
  }

  #call<T>(schema: z.ZodType, options: unknown, name: string, work: () => Promise<T>): Promise<T> {
    return this.#runtime.activity.call(() => {
      check(schema, options, name);
      return work();
    });
  }

  async #shutDown(): Promise<void> {
    this.#background.clear();
    await this.#runtime.activity.drain();
    await this.#storage.close();
  }
}

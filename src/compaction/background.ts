import PQueue from "p-queue";
import type { Runtime } from "../runtime/runtime.ts";
import { policyOf, type Config } from "../transitions/config.ts";
import { runCompaction } from "./run-compaction.ts";

const CONCURRENCY = 8;
/** A conversation that finds the queue full stays due, for its next write or the next sweep. */
const MAX_WAITING = 1000;

/** Compacts conversations as they become due, while they go on. */
export class Background {
  readonly #runtime: Runtime;
  readonly #queue = new PQueue({ concurrency: CONCURRENCY });
  readonly #waiting = new Set<string>();

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
  }

  /** Call after a write. It costs nothing unless that write left the conversation due. */
  consider(id: string, config: Config): void {
    const { conversations, api } = this.#runtime;
    const snapshot = conversations.snapshots.cached(id);
    const dueAt = snapshot?.head?.dueAt ?? null;
    if (dueAt === null || !api.available) return;
    if (dueAt > conversations.storage.now() && !snapshot?.state.claim?.batch) return;
    if (!(config.settings?.policy ?? policyOf(snapshot?.settings, config)).auto) return;
    if (
      this.#waiting.has(id) ||
      this.#waiting.size >= MAX_WAITING ||
      this.#runtime.activity.closing.aborted
    ) {
      return;
    }
    this.#waiting.add(id);
    void this.#queue.add(() => this.#compact(id, config));
  }

  idle(): Promise<void> {
    return this.#queue.onIdle();
  }

  /** Drops what has not started. It stays due. */
  clear(): void {
    this.#queue.clear();
    this.#waiting.clear();
  }

  async #compact(id: string, config: Config): Promise<void> {
    const { activity, events } = this.#runtime;
    this.#waiting.delete(id);
    try {
      const run = await activity.track(() => runCompaction(this.#runtime, id, { trigger: "auto", config }));
      // What was written meanwhile may have made it due again.
      if (run.last?.status === "applied" || run.last?.status === "stale") this.consider(id, config);
      else if (run.last && run.failure && run.failure.fault.kind !== "unsupported_model") {
        throw run.failure.error;
      }
    } catch (error) {
      events.emit("error", { error, conversationId: id });
    }
  }
}

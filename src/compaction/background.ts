import PQueue from "p-queue";
import type { Runtime } from "../runtime/runtime.ts";
import { policyOf, type CodeSettings } from "../conversation/rules/code-settings.ts";
import { runCompaction } from "./run-compaction.ts";

const CONCURRENCY = 8;
/** A conversation that finds the queue full stays due, for its next write or the next sweep. */
const MAX_WAITING = 1000;

/** Compacts conversations as they become due, while they go on. */
export class Background {
  readonly #queue = new PQueue({ concurrency: CONCURRENCY });
  readonly #waiting = new Set<string>();

  /** Call after a write. It costs nothing unless that write left the conversation due. */
  consider(runtime: Runtime, id: string, codeSettings: CodeSettings): void {
    const { committer, api } = runtime;
    const snapshot = committer.cached(id);
    const dueAt = snapshot?.conversation?.dueAt ?? null;
    if (dueAt === null || !api.available) return;
    if (dueAt > committer.db.now() && !snapshot?.state.compactionLease?.batch) return;
    if (!(codeSettings.toStore?.policy ?? policyOf(snapshot?.settings, codeSettings)).auto) return;
    if (this.#waiting.has(id) || this.#waiting.size >= MAX_WAITING || runtime.activity.closing.aborted) {
      return;
    }
    this.#waiting.add(id);
    void this.#queue.add(() => this.#compact(runtime, id, codeSettings), { id });
  }

  idle(): Promise<void> {
    return this.#queue.onIdle();
  }

  /** Resolves once none of this conversation's is running or waiting. */
  async idleFor(id: string): Promise<void> {
    while (this.#waiting.has(id) || this.#queue.runningTasks.some((task) => task.id === id)) {
      await new Promise((resolve) => this.#queue.once("next", () => resolve(undefined)));
    }
  }

  /** Drops what has not started. It stays due. */
  clear(): void {
    this.#queue.clear();
    this.#waiting.clear();
  }

  async #compact(runtime: Runtime, id: string, codeSettings: CodeSettings): Promise<void> {
    const { activity, events } = runtime;
    this.#waiting.delete(id);
    try {
      const run = await activity.track(() => runCompaction(runtime, id, { trigger: "auto", codeSettings }));
      // What was written meanwhile may have made it due again.
      if (run.last?.status === "applied" || run.last?.status === "stale") {
        this.consider(runtime, id, codeSettings);
      } else if (run.last && run.failure && run.failure.fault.kind !== "unsupported_model") {
        throw run.failure.error;
      }
    } catch (error) {
      events.emit("error", { error, conversationId: id });
    }
  }
}

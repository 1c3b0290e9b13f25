import type { Activity } from "../runtime/activity.ts";
import { insertEventBatches, type EventBatch } from "../storage/queries/stream-events.ts";
import type { Sql } from "../storage/storage.ts";

/** An `Outbox`, as its publisher sees it. */
interface Source {
  unpublished(): EventBatch | undefined;
  markPublished(batch: EventBatch): void;
}

/** This and a follower's polling make up its lag. */
const PUBLISH_MS = 80;

/** Writes the events of all the followed turns of this process, in one transaction at a time. */
export class Publisher {
  readonly #db: Sql;
  readonly #activity: Activity;
  readonly #due = new Set<Source>();
  #isScheduled = false;

  constructor(db: Sql, activity: Activity) {
    this.#db = db;
    this.#activity = activity;
  }

  schedule(source: Source, delayMs = PUBLISH_MS): void {
    this.#due.add(source);
    if (!this.#isScheduled) setTimeout(() => void this.#publish(), delayMs).unref();
    this.#isScheduled = true;
  }

  forget(source: Source): void {
    this.#due.delete(source);
  }

  async #publish(): Promise<void> {
    const work = [...this.#due].flatMap((source) => {
      const batch = source.unpublished();
      return batch ? { source, batch } : [];
    });
    this.#due.clear();
    try {
      if (work.length > 0) {
        await this.#activity.untilClosed(() =>
          insertEventBatches(
            this.#db,
            work.map(({ batch }) => batch),
          ),
        );
      }
      for (const { source, batch } of work) source.markPublished(batch);
    } catch {
      // Followers get the stored rows in any case, so this must not fail a turn. It is tried again.
      for (const { source } of work) this.#due.add(source);
    }
    this.#isScheduled = false;
    for (const source of this.#due) this.schedule(source);
  }
}

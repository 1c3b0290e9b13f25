import { randomUUID } from "node:crypto";
import { TidemarkError } from "../errors.ts";
import type { HeadRecord, Write } from "../storage/records.ts";
import type { Storage } from "../storage/storage.ts";
import { Draft } from "../transitions/draft.ts";
import type { Snapshot } from "../transitions/snapshot.ts";
import { TurnInProgress } from "../transitions/turn-lease.ts";
import { encodeSnapshot } from "./codec.ts";
import type { Events } from "./events.ts";
import { KeyedLock } from "./keyed-lock.ts";
import { ownTurns } from "./own-turns.ts";
import { Snapshots } from "./snapshots.ts";
import { countTokens } from "./telemetry.ts";

/**
 * Changes a draft, and may run more than once. It may read more from the database first: whatever it
 * reads, its commit succeeds only if no other came after the snapshot.
 */
export type Transition<T> = (draft: Draft) => T | Promise<T>;

const POLL_MS = { first: 5, longest: 100 };

/** The one way in which a conversation changes: read a snapshot, decide, commit if nothing else has. */
export class Conversations {
  readonly storage: Storage;
  readonly snapshots: Snapshots;
  readonly #events: Events;
  readonly #waitMs: number;
  /** Keeps this process's own commits from colliding. */
  readonly #commits = new KeyedLock();
  /** Keeps the calls that wait for a turn in the order in which they were made. */
  readonly #arrivals = new KeyedLock();
  readonly #sleepers = new Map<string, Set<() => void>>();

  constructor(storage: Storage, events: Events, waitMs: number) {
    this.storage = storage;
    this.snapshots = new Snapshots(storage);
    this.#events = events;
    this.#waitMs = waitMs;
  }

  async transact<T>(id: string, transition: Transition<T>): Promise<T> {
    const queued = this.#commits.acquire(id);
    if (queued) await queued;
    try {
      // A commit checks the cached snapshot for free. Any other outcome counts only once a read confirms it.
      let guess = this.snapshots.cached(id);
      let snapshot = guess ?? (await this.snapshots.read(id));
      for (; ; guess = undefined) {
        const draft = new Draft(snapshot, this.storage.now());
        let result: T;
        try {
          const decided = transition(draft);
          result = decided instanceof Promise ? await decided : decided;
        } catch (error) {
          const before = snapshot;
          snapshot = await this.snapshots.read(id);
          if (snapshot.head?.version === before.head?.version) throw error;
          continue;
        }
        if (draft.changed ? await this.#commit(draft) : !guess) return result;
        snapshot = await this.snapshots.read(id);
        if (!draft.changed && snapshot === guess) return result;
      }
    } finally {
      this.#commits.release(id);
    }
  }

  /** Like `transact`, for a transition that must wait until no turn is running. */
  async transactBetweenTurns<T>(id: string, transition: Transition<T>, signal?: AbortSignal): Promise<T> {
    const deadline = performance.now() + this.#waitMs;
    if (ownTurns().length > 0) assertNotOwnTurn(await this.snapshots.read(id));
    signal?.throwIfAborted();
    const queued = this.#arrivals.acquire(id, signal);
    if (queued) await queued;
    try {
      for (let polls = 0; ; polls++) {
        try {
          return await this.transact(id, transition);
        } catch (error) {
          if (!(error instanceof TurnInProgress)) throw error;
        }
        if (performance.now() >= deadline) throw busy(this.#waitMs);
        await this.nextChange(id, polls);
        signal?.throwIfAborted();
      }
    } finally {
      this.#arrivals.release(id);
    }
  }

  /** Commits against a head alone, for work that must not load the rows. Answers nothing if it has changed. */
  async amend(
    before: HeadRecord,
    changes: Partial<HeadRecord>,
    writes: readonly Write[],
  ): Promise<HeadRecord | undefined> {
    const head = { ...before, ...changes, version: randomUUID() };
    return (await this.storage.commit({ before, head, writes })) ? head : undefined;
  }

  /** For work that passes over many conversations, which must not push the busy ones out of the cache. */
  async visit<T>(id: string, work: () => Promise<T>): Promise<T> {
    const wasCached = this.snapshots.cached(id) !== undefined;
    try {
      return await work();
    } finally {
      if (!wasCached) this.snapshots.forget(id);
    }
  }

  /** Resolves at this process's next commit, or when it is time to look for another's. */
  nextChange(id: string, polls: number): Promise<void> {
    const sleepers = this.#sleepers.get(id) ?? new Set();
    this.#sleepers.set(id, sleepers);
    return new Promise((resolve) => {
      const wake = (): void => {
        clearTimeout(timer);
        sleepers.delete(wake);
        if (sleepers.size === 0) this.#sleepers.delete(id);
        resolve();
      };
      const timer = setTimeout(wake, Math.min(POLL_MS.longest, POLL_MS.first * (polls + 1)));
      sleepers.add(wake);
    });
  }

  async #commit(draft: Draft): Promise<boolean> {
    // Random, not counted: a conversation that is deleted and made again must not match an old snapshot.
    const snapshot = encodeSnapshot(draft, randomUUID());
    if (
      !(await this.storage.commit({
        before: draft.base.head,
        head: snapshot.head,
        writes: draft.writes,
        bulk: draft.bulk,
      }))
    ) {
      return false;
    }
    this.snapshots.remember(snapshot);
    for (const wake of this.#sleepers.get(draft.id) ?? []) wake();
    for (const write of draft.writes) if (write.kind === "usage") countTokens(write.record);
    for (const { name, payload } of draft.notices) this.#events.emit(name, payload);
    return true;
  }
}

function assertNotOwnTurn({ state }: Snapshot): void {
  if (!ownTurns().some(({ token }) => token === state.turn?.token)) return;
  throw new TidemarkError(
    "reentrant_write",
    "A tool tried to write to the conversation whose turn is running it, and would wait for itself. " +
      "Return the content as the tool's result, or write after the turn.",
  );
}

function busy(waitMs: number): TidemarkError {
  return new TidemarkError(
    "busy",
    `Another turn kept this conversation for longer than \`waitMs\` (${waitMs} ms). Try again, or cancel() it.`,
  );
}

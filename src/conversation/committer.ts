import type { StoredSettings } from "../history/settings.ts";
import { insertDetachedUsage } from "../storage/queries/usage.ts";
import type { ConversationRecord, UsageRecord, Write } from "../storage/records.ts";
import type { Sql, Storage } from "../storage/storage.ts";
import { nextVersion } from "../storage/versions.ts";
import { Draft } from "./rules/draft.ts";
import type { Snapshot } from "./rules/snapshot.ts";
import { encodeSnapshot } from "./codec.ts";
import type { Events } from "../runtime/events.ts";
import { KeyedLock } from "./keyed-lock.ts";
import { assertOwner, isOwner, ownedSql, type Owner, assertOwnsQueue } from "./owner.ts";
import { SnapshotCache } from "./snapshot-cache.ts";
import { countTokens } from "../runtime/telemetry.ts";
import { followClockBack, isFromTheFuture } from "./rules/clock.ts";

/**
 * Changes a draft, and may run more than once. It may first read more of the conversation from `db`:
 * whatever it reads, its outcome counts only if no other commit came after the snapshot.
 */
export type Transition<T> = (draft: Draft, db: Sql) => T | Promise<T>;

/** What all of a store's handles have in common. */
interface Shared {
  readonly storage: Storage;
  readonly cache: SnapshotCache;
  readonly events: Events;
  /** Aborted when a store that is closing can wait no longer. */
  readonly interrupted: AbortSignal;
  /** Keeps this process's own commits from colliding. */
  readonly commits: KeyedLock;
  readonly sleepers: Map<string, Set<() => void>>;
}

const POLL_MS = { first: 5, longest: 100 };

/**
 * The one way in which a conversation is read or changed: read a snapshot, decide, commit if nothing else
 * has. The owner is checked here, so no call on a handle needs a check of its own.
 */
export class Committer {
  /** For what a snapshot does not hold, such as the archive. */
  readonly db: Sql;
  readonly #shared: Shared;
  readonly #owner: Owner | undefined;

  private constructor(shared: Shared, owner?: Owner) {
    this.db = owner ? ownedSql(shared.storage, owner) : shared.storage;
    this.#shared = shared;
    this.#owner = owner;
  }

  static on(storage: Storage, events: Events, interrupted: AbortSignal): Committer {
    const cache = new SnapshotCache(storage);
    return new Committer({
      storage,
      cache,
      events,
      interrupted,
      commits: new KeyedLock(),
      sleepers: new Map(),
    });
  }

  /** The same cache and locks, reaching only what the owner has. */
  limitedTo(owner: Owner): Committer {
    return new Committer(this.#shared, owner);
  }

  /** The conversation as it is now. */
  async read(id: string): Promise<Snapshot> {
    const snapshot = await this.#shared.cache.read(id);
    assertOwner(this.#owner, snapshot.conversation);
    if (!snapshot.conversation && this.#owner?.id === id) {
      await assertOwnsQueue(this.#shared.storage, this.#owner);
    }
    return snapshot;
  }

  /** What this process last saw of the conversation. Any other may have written since. */
  cached(id: string): Snapshot | undefined {
    const snapshot = this.#shared.cache.cached(id);
    return isOwner(this.#owner, snapshot?.conversation) ? snapshot : undefined;
  }

  forget(id: string): void {
    this.#shared.cache.forget(id);
  }

  settings(hash: string): Promise<StoredSettings | undefined> {
    return this.#shared.cache.settings(hash);
  }

  async transact<T>(id: string, transition: Transition<T>): Promise<T> {
    const { commits, storage } = this.#shared;
    const queued = commits.acquire(id);
    if (queued) await queued;
    try {
      // A commit fails if the cached snapshot was stale. A transition that throws or writes nothing has no
      // such check, so a fresh read must confirm its outcome.
      const cached = this.cached(id);
      for (let snapshot = cached ?? (await this.read(id)); ;) {
        const draft = new Draft(snapshot, storage.now());
        if (snapshot.conversation && isFromTheFuture(snapshot.conversation, draft.now)) {
          followClockBack(draft);
          await this.#commit(draft);
          snapshot = await this.read(id);
          continue;
        }
        const version = snapshot.conversation?.version;
        let result: T;
        let mayBeStale = snapshot === cached;
        try {
          const decided = transition(draft, storage);
          mayBeStale ||= decided instanceof Promise;
          result = decided instanceof Promise ? await decided : decided;
        } catch (error) {
          snapshot = await this.read(id);
          if (snapshot.conversation?.version === version) throw error;
          continue;
        }
        if (draft.changed ? await this.#commit(draft) : !mayBeStale) return result;
        snapshot = await this.read(id);
        if (!draft.changed && snapshot.conversation?.version === version) return result;
      }
    } finally {
      commits.release(id);
    }
  }

  /**
   * Commits against the conversation row alone, without loading messages. Returns undefined if another
   * commit came first.
   */
  async commitRowOnly(
    before: ConversationRecord,
    changes: Partial<ConversationRecord>,
    writes: readonly Write[],
  ): Promise<ConversationRecord | undefined> {
    const { storage, cache } = this.#shared;
    const conversation = {
      ...assertOwner(this.#owner, before),
      ...changes,
      version: nextVersion(before.version),
    };
    if (!(await storage.commit({ before, conversation, writes }))) return undefined;
    if (writes.some(({ kind }) => kind === "erase")) cache.purge(conversation.id);
    return conversation;
  }

  /**
   * Records usage outside a commit. The owner is not checked, because the call was billed whoever owns the
   * conversation now.
   */
  async recordUsage(
    conversation: Pick<ConversationRecord, "id" | "createdAt">,
    record: UsageRecord,
  ): Promise<void> {
    countTokens(record);
    await insertDetachedUsage(this.#shared.storage, conversation, record);
  }

  /** For work that passes over many conversations, which must not push the busy ones out of the cache. */
  async visit<T>(id: string, work: () => Promise<T>): Promise<T> {
    const wasCached = this.cached(id) !== undefined;
    try {
      return await work();
    } finally {
      if (!wasCached) this.forget(id);
    }
  }

  /** Resolves at this process's next commit, or when it is time to look for another's. */
  nextChange(id: string, polls: number): Promise<void> {
    this.#shared.interrupted.throwIfAborted();
    const sleepers = this.#shared.sleepers.get(id) ?? new Set();
    this.#shared.sleepers.set(id, sleepers);
    return new Promise((resolve) => {
      const wake = (): void => {
        clearTimeout(timer);
        sleepers.delete(wake);
        if (sleepers.size === 0) this.#shared.sleepers.delete(id);
        resolve();
      };
      const timer = setTimeout(wake, Math.min(POLL_MS.longest, POLL_MS.first * (polls + 1)));
      sleepers.add(wake);
    });
  }

  async #commit(draft: Draft): Promise<boolean> {
    const snapshot = encodeSnapshot(draft);
    // Nor may a handle put a conversation into another account.
    assertOwner(this.#owner, snapshot.conversation);
    if (
      !(await this.#shared.storage.commit({
        before: draft.base.conversation,
        conversation: snapshot.conversation,
        writes: draft.writes,
        bulk: draft.bulk,
      }))
    ) {
      return false;
    }
    this.#shared.cache.remember(snapshot);
    for (const wake of this.#shared.sleepers.get(draft.id) ?? []) wake();
    for (const write of draft.writes) if (write.kind === "usage") countTokens(write.record);
    for (const { name, payload } of draft.notices) this.#shared.events.emit(name, payload);
    return true;
  }
}

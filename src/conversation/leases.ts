import { selectStates } from "../storage/queries/conversations.ts";
import type { Draft } from "./rules/draft.ts";
import type { State } from "./rules/snapshot.ts";
import { parseState } from "./codec.ts";
import type { Committer } from "./committer.ts";

export interface Lease {
  readonly id: string;
  /** Extends the lease if it is still held. */
  renew(draft: Draft): void;
  /** Sees the conversation's state a few times a second; undefined once it is deleted. */
  observe?(state: State | undefined): void;
}

/** How soon a turn learns that another process has cancelled it. */
const OBSERVE_MS = 250;

/** Keeps this process's leases alive, with one timer and one query for all of them. */
export class Leases {
  readonly ms: number;
  readonly #committer: Committer;
  /** When each is next renewed. */
  readonly #held = new Map<Lease, number>();
  #timer: NodeJS.Timeout | undefined;
  #observing = false;

  constructor(committer: Committer, leaseMs: number) {
    this.#committer = committer;
    this.ms = leaseMs;
  }

  /** Returns a function that stops the renewal. */
  hold(lease: Lease): () => void {
    this.#held.set(lease, this.#nextRenewal());
    this.#timer ??= setInterval(() => this.#tick(), Math.min(OBSERVE_MS, this.ms / 6));
    return () => {
      this.#held.delete(lease);
      if (this.#held.size > 0) return;
      clearInterval(this.#timer);
      this.#timer = undefined;
    };
  }

  /**
   * Has a conversation's holders look at it now, without waiting for the timer. The caller's own copy will not do:
   * it may be older than a lease that has been taken since.
   */
  async notify(id: string): Promise<void> {
    await this.#observe([...this.#held.keys()].filter((lease) => lease.id === id)).catch(() => {});
  }

  // A failure here is left to the next tick. If the database stays away, the holder's own commit reports it.
  #tick(): void {
    const now = performance.now();
    for (const [lease, renewAt] of this.#held) if (renewAt <= now) void this.#renew(lease);
    if (this.#observing) return;
    this.#observing = true;
    void this.#observe([...this.#held.keys()])
      .catch(() => {})
      .finally(() => (this.#observing = false));
  }

  async #renew(lease: Lease): Promise<void> {
    this.#held.set(lease, Infinity);
    const renewAt = await this.#committer
      .transact(lease.id, (draft) => lease.renew(draft))
      .then(
        () => this.#nextRenewal(),
        () => 0,
      );
    if (this.#held.has(lease)) this.#held.set(lease, renewAt);
  }

  async #observe(held: readonly Lease[]): Promise<void> {
    const leases = held.filter((lease) => lease.observe !== undefined);
    if (leases.length === 0) return;
    const rows = await selectStates(
      this.#committer.db,
      leases.map((lease) => lease.id),
    );
    const states = new Map(rows.map(({ id, state }) => [id, parseState(state)]));
    for (const lease of leases) if (this.#held.has(lease)) lease.observe?.(states.get(lease.id));
  }

  #nextRenewal(): number {
    return performance.now() + this.ms / 3;
  }
}

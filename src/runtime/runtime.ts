import { toUsageRecord, type Bill } from "../billing/rules/bills.ts";
import type { Draft } from "../conversation/rules/draft.ts";
import type { KeyedLock } from "../conversation/keyed-lock.ts";
import type { Activity } from "./activity.ts";
import type { Api, ConversationIdentity } from "../anthropic/api.ts";
import type { Committer } from "../conversation/committer.ts";
import type { Events } from "./events.ts";
import type { Leases } from "../conversation/leases.ts";
import type { Feeds } from "../follow/feeds.ts";
import type { Publisher } from "../follow/publisher.ts";

/** The services of one open store, which turns, compactions and sweeps share. */
export interface Runtime {
  readonly committer: Committer;
  readonly leases: Leases;
  readonly api: Api;
  readonly events: Events;
  readonly activity: Activity;
  /** Keeps the calls that wait for a turn in the order in which they were made, each for up to `waitMs`. */
  readonly arrivals: KeyedLock;
  readonly waitMs: number;
  /** Does the same for `enqueue`, which waits for no turn. */
  readonly enqueues: KeyedLock;
  readonly newTurnId: (now: number, random: string) => string;
  readonly publisher: Publisher;
  readonly feeds: Feeds;
}

export function identityOf({ id, metadata, account, user, base, now }: Draft): ConversationIdentity {
  return { id, metadata, account, user, createdAt: base.conversation?.createdAt ?? now };
}

/** Records a call whose reply is not being stored. A failure here must not hide the one that led to it. */
export async function recordDetachedUsage(
  { committer, events }: Runtime,
  identity: ConversationIdentity,
  bill: Bill,
): Promise<void> {
  try {
    await committer.recordUsage(identity, toUsageRecord(bill, identity, committer.db.now()));
  } catch (error) {
    events.emit("error", { error, conversationId: identity.id });
  }
}

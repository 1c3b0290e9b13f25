import { parseState } from "../conversation/codec.ts";
import type { Committer } from "../conversation/committer.ts";
import type { Activity } from "../runtime/activity.ts";
import { selectConversation } from "../storage/queries/conversations.ts";
import { selectFollowed, type FollowedRow } from "../storage/queries/stream-events.ts";
import { Feed, type TurnView } from "./feed.ts";

/** Polling needs no session, so it works behind any pooler. */
const POLL_MS = 60;
/** A feed outlives its last reader by this long, so that one who is slow does not start it over. */
const IDLE_MS = 5000;

/** Watches all the turns that this process follows, with one timer and one query, however many read them. */
export class Feeds {
  readonly #committer: Committer;
  readonly #activity: Activity;
  readonly #patienceMs: number;
  readonly #feeds = new Map<string, Feed>();
  #isPolling = false;
  #sweeper: NodeJS.Timeout | undefined;

  /** After `patienceMs`, an interrupted turn counts as abandoned. */
  constructor(committer: Committer, activity: Activity, patienceMs: number) {
    this.#committer = committer;
    this.#activity = activity;
    this.#patienceMs = patienceMs;
  }

  /** Resolves when the turn is no longer as in `seen`. A reader is known only while it waits here. */
  next(
    conversationId: string,
    turnId: string,
    seen: TurnView | undefined,
    signal?: AbortSignal,
  ): Promise<TurnView> {
    const key = turnId + conversationId;
    let feed = this.#feeds.get(key);
    if (!feed) this.#feeds.set(key, (feed = new Feed(conversationId, turnId)));
    this.#sweeper ??= setInterval(() => this.#dropIdle(), IDLE_MS).unref();
    const view = feed.next(seen, signal);
    if (!this.#isPolling) setTimeout(() => void this.#poll(), seen ? POLL_MS : 0);
    this.#isPolling = true;
    return view;
  }

  isAbandoned(expiresAt: number | null): boolean {
    // The lease may lie in the future too, if the clock was set back.
    return Math.abs(this.#committer.db.now() - (expiresAt ?? 0)) > this.#patienceMs;
  }

  async #poll(): Promise<void> {
    const feeds = [...this.#feeds.values()].filter((feed) => feed.isAwaited);
    try {
      if (feeds.length > 0) await this.#activity.untilClosed(() => this.#update(feeds));
    } catch (error) {
      for (const feed of feeds) feed.fail(error);
    }
    this.#isPolling = [...this.#feeds.values()].some((feed) => feed.isAwaited);
    if (this.#isPolling) setTimeout(() => void this.#poll(), POLL_MS);
  }

  async #update(feeds: readonly Feed[]): Promise<void> {
    const { db } = this.#committer;
    const rows = new Map<string, FollowedRow[]>();
    const finishers = feeds.map((feed) => feed.beginUpdate());
    for (const row of await selectFollowed(
      db,
      feeds.map((feed) => feed.place),
    )) {
      const key = row.id + row.conversationId;
      if (!rows.get(key)?.push(row)) rows.set(key, [row]);
    }
    for (const [index, feed] of feeds.entries()) {
      const own = rows.get(feed.place.turnId + feed.place.conversationId) ?? [];
      finishers[index]!(own, db.now(), this.isAbandoned(own[0]?.turnExpiresAt ?? null));
      if (feed.mustAskForEvents()) {
        this.#activity
          .untilClosed(() => this.#askForEvents(feed))
          .catch((error: unknown) => feed.fail(error));
      }
    }
  }

  /** The turn's process looks at its lease a few times a second, and so learns that it has a follower. */
  async #askForEvents({ place: { conversationId, turnId } }: Feed): Promise<void> {
    for (;;) {
      const conversation = await selectConversation(this.#committer.db, conversationId);
      const state = conversation && parseState(conversation.state);
      if (!conversation || state?.turn?.id !== turnId || state.turn.followed) return;
      const followed = JSON.stringify({ ...state, turn: { ...state.turn, followed: true } });
      if (await this.#committer.commitRowOnly(conversation, { state: followed }, [])) return;
    }
  }

  #dropIdle(): void {
    for (const [key, feed] of this.#feeds) if (feed.isIdleFor(IDLE_MS)) this.#feeds.delete(key);
    if (this.#feeds.size > 0) return;
    clearInterval(this.#sweeper);
    this.#sweeper = undefined;
  }
}

import type { EventBatch } from "../storage/queries/stream-events.ts";
import type { MessageRecord } from "../storage/records.ts";
import type { TurnObserver } from "../turn/turn-call.ts";
import type { Publisher } from "./publisher.ts";
import { eventsOfRow } from "./row-events.ts";
import { KEPT_PROGRESS, type LiveEvent } from "./rules/events.ts";

type Place = Pick<EventBatch, "conversationId" | "turnId" | "attempt" | "afterSeq">;

/**
 * Where a running turn puts its events. They go to its own stream at once. Those since its last stored row are
 * also kept, in case someone starts to follow it.
 */
export class Outbox {
  readonly #publisher: Publisher;
  readonly #observer: TurnObserver | undefined;
  readonly #alwaysStreams: boolean;
  #place: Place;
  #kept: LiveEvent[] = [];
  /** How many events there have been, and how many of them followers can read. */
  #count = 0;
  #published = 0;
  #deletedUpTo = 0;
  #progressCount = 0;
  #isFollowed = false;

  constructor(
    publisher: Publisher,
    place: Place,
    { observer, alwaysStreams }: { observer: TurnObserver | undefined; alwaysStreams: boolean },
  ) {
    this.#publisher = publisher;
    this.#place = place;
    this.#observer = observer;
    this.#alwaysStreams = alwaysStreams;
  }

  get isObserved(): boolean {
    return this.#observer !== undefined;
  }

  get wantsDeltas(): boolean {
    return this.isObserved || this.#isFollowed || this.#alwaysStreams;
  }

  add(event: LiveEvent): void {
    // A request that is tried again starts its reply anew.
    if (event.type === "message_start") this.#kept = [];
    this.#kept.push(event);
    this.#count++;
    this.#observer?.onEntry(event);
    if (this.#isFollowed) this.#publisher.schedule(this);
  }

  addProgress(callId: string, data: unknown): void {
    if (this.#kept.length === KEPT_PROGRESS) this.#kept.shift();
    this.add({ type: "tool_progress", callId, data, index: ++this.#progressCount });
  }

  /** Followers read a stored row for themselves, so what led up to it is no longer needed. */
  addRows(rows: readonly MessageRecord[]): void {
    if (rows.length === 0) return;
    this.#place = { ...this.#place, afterSeq: rows.at(-1)!.seq };
    this.#kept = [];
    this.#progressCount = 0;
    if (this.#observer) for (const event of rows.flatMap(eventsOfRow)) this.#observer.onEntry(event);
  }

  /** From now on, the events are written to the database. */
  publish(): void {
    if (this.#isFollowed) return;
    this.#isFollowed = true;
    this.#publisher.schedule(this, 0);
  }

  /** What followers cannot read yet. It is offered again until `markPublished` is called. */
  unpublished(): EventBatch | undefined {
    const obsoleteUpTo = this.#count - this.#kept.length;
    const events = this.#kept.slice(Math.max(0, this.#published - obsoleteUpTo));
    if (events.length === 0) return undefined;
    const hasMoreObsolete = this.#published > 0 && obsoleteUpTo > this.#deletedUpTo;
    return {
      ...this.#place,
      upTo: this.#count,
      obsoleteUpTo: hasMoreObsolete ? obsoleteUpTo : undefined,
      events: JSON.stringify(events),
    };
  }

  markPublished({ upTo, obsoleteUpTo }: EventBatch): void {
    this.#deletedUpTo = obsoleteUpTo ?? this.#deletedUpTo;
    this.#published = upTo;
  }

  close(): void {
    this.#kept = [];
    this.#publisher.forget(this);
  }
}

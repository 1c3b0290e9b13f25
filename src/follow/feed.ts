import type { EventPlace, FollowedRow } from "../storage/queries/stream-events.ts";
import type { TurnRecord } from "../storage/records.ts";
import { holdsTurn } from "../turn/rules/turn-lease.ts";
import { KEPT_PROGRESS, type LiveEvent } from "./rules/events.ts";

/** A followed turn at one moment. */
export interface TurnView {
  /** Undefined once it is deleted. */
  readonly turn: TurnRecord | undefined;
  /** An `abandoned` turn has been interrupted for so long that no worker seems to be coming. */
  readonly phase: "queued" | "running" | "interrupted" | "abandoned" | "ended";
  readonly live: LiveEvents | undefined;
}

/** The events of one reply or one round of tools. The array grows as more come. */
export interface LiveEvents {
  readonly afterSeq: number;
  readonly events: LiveEvent[];
}

interface Reader {
  readonly seen: TurnView | undefined;
  resolve(view: TurnView): void;
  reject(error: unknown): void;
}

/** What this process knows of one followed turn. It holds at most one reply, which all of its readers share. */
export class Feed {
  place: EventPlace;
  #view: TurnView | undefined;
  readonly #readers = new Set<Reader>();
  #askedInAttempt = 0;
  #readAt = 0;

  constructor(conversationId: string, turnId: string) {
    this.place = { conversationId, turnId, attempt: 0, upTo: 0 };
  }

  get isAwaited(): boolean {
    return this.#readers.size > 0;
  }

  isIdleFor(ms: number): boolean {
    return !this.isAwaited && performance.now() - this.#readAt >= ms;
  }

  next(seen: TurnView | undefined, signal: AbortSignal | undefined): Promise<TurnView> {
    this.#readAt = performance.now();
    return new Promise((resolve, reject) => {
      const leaving =
        <T>(settle: (value: T) => void) =>
        (value: T): void => {
          this.#readers.delete(reader);
          signal?.removeEventListener("abort", abort);
          settle(value);
        };
      const reader = { seen, resolve: leaving(resolve), reject: leaving(reject) };
      const abort = (): void => reader.reject(signal!.reason);
      this.#readers.add(reader);
      signal?.addEventListener("abort", abort);
      if (signal?.aborted) abort();
    });
  }

  /** Call it before the query. A reader that comes later must not be given a view from before it came. */
  beginUpdate(): (rows: readonly FollowedRow[], now: number, isAbandoned: boolean) => void {
    const readers = [...this.#readers];
    return (rows, now, isAbandoned) => {
      const view = this.#viewOf(rows, now, isAbandoned);
      this.#view = view;
      for (const reader of readers) if (reader.seen !== view) reader.resolve(view);
    };
  }

  fail(error: unknown): void {
    this.#askedInAttempt = 0;
    for (const reader of this.#readers) reader.reject(error);
  }

  /** True once for each attempt that is seen to run. */
  mustAskForEvents(): boolean {
    if (this.#view?.phase !== "running" || this.#askedInAttempt === this.place.attempt) return false;
    this.#askedInAttempt = this.place.attempt;
    return true;
  }

  /** The view is the same object for as long as nothing changes. */
  #viewOf(rows: readonly FollowedRow[], now: number, isAbandoned: boolean): TurnView {
    const [turn] = rows;
    if (!turn) return { turn, phase: "ended", live: undefined };
    const before = this.#view;
    const isSameAttempt = turn.attempts === this.place.attempt;
    if (!isSameAttempt) this.place = { ...this.place, attempt: turn.attempts, upTo: 0 };
    let live = isSameAttempt ? before?.live : undefined;
    for (const row of rows) if (row.events !== null) live = this.#extend(live, row);

    const phase = phaseOf(turn, now, isAbandoned);
    const isUnchanged =
      isSameAttempt &&
      turn.events === null &&
      before?.phase === phase &&
      before.turn?.lastSeq === turn.lastSeq;
    if (isUnchanged) return before;
    return {
      turn,
      phase,
      live: phase !== "ended" && live?.afterSeq === (turn.lastSeq ?? 0) ? live : undefined,
    };
  }

  #extend(live: LiveEvents | undefined, row: FollowedRow): LiveEvents {
    const batch = JSON.parse(row.events!) as LiveEvent[];
    // A batch overlaps the one before it if the writer did not learn that that one had been stored.
    const events = batch.slice(Math.max(0, batch.length - (row.upTo! - this.place.upTo)));
    this.place = { ...this.place, upTo: row.upTo! };
    const afterSeq = row.afterSeq!;
    if (live?.afterSeq !== afterSeq || events[0]!.type === "message_start") return { afterSeq, events };
    if (events[0]!.type === "tool_progress") {
      return { afterSeq, events: [...live.events, ...events].slice(-KEPT_PROGRESS) };
    }
    for (const event of events) live.events.push(event);
    return live;
  }
}

function phaseOf(turn: FollowedRow, now: number, isAbandoned: boolean): TurnView["phase"] {
  if (turn.finishedAt !== null) return "ended";
  if (turn.status === "queued") return "queued";
  if (holdsTurn(turn, now)) return "running";
  return isAbandoned ? "abandoned" : "interrupted";
}

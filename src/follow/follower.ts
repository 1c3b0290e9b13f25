import type { Runtime } from "../runtime/runtime.ts";
import { selectRows } from "../storage/queries/transcript.ts";
import type { MessageRecord, TurnRecord } from "../storage/records.ts";
import { toReply } from "../turn/stored-replies.ts";
import type { LiveEvents, TurnView } from "./feed.ts";
import { eventsOfRow, sdkEventsOf } from "./row-events.ts";
import type { BareEvent } from "./rules/events.ts";
import { advance, type Position } from "./rules/position.ts";
import { isInOtherReply, unseen, withDeltasJoined } from "./rules/unseen.ts";

const PAGE_ROWS = 16;

/**
 * One reader's way through one turn: its stored rows, then the live events after the last of them. It keeps a
 * position and no events, so a slow reader costs no memory, and simply finds more of the turn stored.
 */
export class Follower {
  position: Position;
  /** The last that `follow` saw of the turn. */
  view: TurnView | undefined;
  readonly #runtime: Runtime;
  readonly #id: string;
  readonly #signal: AbortSignal | undefined;
  /** The rows up to this one have been read. */
  #readThrough: number;
  /** How many of the live events have been passed on. */
  #live: { of: LiveEvents; count: number } | undefined;

  constructor(runtime: Runtime, id: string, position: Position, signal: AbortSignal | undefined) {
    this.#runtime = runtime;
    this.#id = id;
    this.position = position;
    this.#signal = signal;
    // A position may lie between two events of one row.
    this.#readThrough = Math.max(0, position.seq - 1);
  }

  /** The turn's events, in batches, for as long as it is in one of these phases. */
  async *follow(phases: readonly TurnView["phase"][]): AsyncGenerator<readonly BareEvent[], void> {
    for (let before: TurnView | undefined; ; before = this.view) {
      this.view = await this.#runtime.feeds.next(this.#id, this.position.turnId, before, this.#signal);
      const { turn, phase, live } = this.view;
      if (!turn) return;
      if ((turn.lastSeq ?? 0) > this.#readThrough) yield* this.stored(turn);
      const isTakenOver = before?.turn !== undefined && before.turn.attempts !== turn.attempts;
      if (phase === "ended" || isTakenOver) yield this.dropUnfinished();
      if (live && live.afterSeq >= this.position.seq) {
        yield this.#pass(withDeltasJoined(this.#unseenOf(live)));
      }
      if (!phases.includes(phase)) return;
    }
  }

  /** The events of the rows that the turn has stored, and that the reader has not had. */
  async *stored(turn: TurnRecord): AsyncGenerator<readonly BareEvent[], void> {
    const { activity, committer } = this.#runtime;
    // Rows of an earlier attempt that failed are no part of a turn that has gone on.
    const hasFailed = turn.status === "failed" || turn.status === "stopped";
    const include = hasFailed ? (["rewound", "failed"] as const) : (["rewound"] as const);
    const lastSeq = turn.lastSeq ?? 0;
    while (this.#readThrough < lastSeq) {
      const after = Math.max(this.#readThrough, turn.startSeq);
      const query = { after, before: lastSeq + 1, turnId: turn.id, include, limit: PAGE_ROWS };
      const rows = await activity.untilClosed(() => selectRows(committer.db, this.#id, query));
      this.#readThrough = rows.length < PAGE_ROWS ? lastSeq : rows.at(-1)!.seq;
      for (const row of rows) yield this.#pass(this.#unseenOfRow(row));
    }
  }

  /** Tells the reader if it is in the middle of a reply, which will not be finished. */
  dropUnfinished(): readonly BareEvent[] {
    return this.#pass(this.position.step > 0 ? [{ type: "restart" }] : []);
  }

  #unseenOfRow(row: MessageRecord): readonly BareEvent[] {
    const { seq, rowEvents, step } = this.position;
    const ours = eventsOfRow(row);
    if (row.seq === seq) return ours.slice(rowEvents);
    const reply = row.role === "assistant" ? sdkEventsOf(toReply(row)) : [];
    const rest = step === 0 ? reply : (unseen(reply, this.position) ?? [{ type: "restart" }, ...reply]);
    return [...rest, ...ours];
  }

  #unseenOf(live: LiveEvents): readonly BareEvent[] {
    const { events } = live;
    const rest: readonly BareEvent[] | undefined =
      this.#live?.of === live
        ? events.slice(this.#live.count)
        : isInOtherReply(events, this.position)
          ? [{ type: "restart" }, ...events]
          : unseen(events, this.position);
    // A cursor from the turn's own stream may be ahead of what has been written so far.
    if (rest) this.#live = { of: live, count: events.length };
    return rest ?? [];
  }

  #pass(events: readonly BareEvent[]): readonly BareEvent[] {
    for (const event of events) this.position = advance(this.position, event);
    return events;
  }
}

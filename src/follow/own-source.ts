import type { Reply } from "../turn/stored-replies.ts";
import type { TurnObserver, TurnStart } from "../turn/turn-call.ts";
import { replyStored, sdkEventsOf } from "./row-events.ts";
import { startOf, type Entry } from "./rules/position.ts";
import type { StreamSource } from "./turn-stream.ts";
import { KEPT_PROGRESS } from "./rules/events.ts";

/** For the cursors of a reply that belongs to no turn. */
const NO_TURN = "00000000-0000-0000-0000-000000000000";
/** More events than any row has. */
const ALL_EVENTS = 1e9;
const DROPPED: Entry = { type: "dropped" };

/** The source of `chat.stream()`. It keeps what its call tells it, for any number of readers. */
export class OwnSource implements StreamSource, TurnObserver {
  readonly #entries: Entry[] = [];
  /** Where the newest progress is among them. */
  readonly #progressAt: number[] = [];
  readonly #reply: Promise<Reply>;
  readonly #started: Promise<TurnStart>;
  onStart!: (started: TurnStart) => void;
  #wakers: (() => void)[] = [];
  #ended = false;
  /** How many callers will hear of a failure. */
  #listeners = 0;

  constructor(start: (observer: TurnObserver) => Promise<Reply>, onUnheardFailure: (error: unknown) => void) {
    this.#started = new Promise((resolve) => (this.onStart = resolve));
    this.#reply = start(this).then((reply) => {
      // A call with nothing to do resolves to the last reply. That is played too, so a reader needs no special case.
      if (!this.#entries.some(({ type }) => type === "message_start")) this.#play(reply);
      return reply;
    });
    void this.#reply
      .catch((error: unknown) => this.#listeners === 0 && onUnheardFailure(error))
      .then(() => {
        this.#ended = true;
        this.#wake();
      });
  }

  onEntry(entry: Entry): void {
    if (entry.type === "tool_progress" && this.#progressAt.push(this.#entries.length) > KEPT_PROGRESS) {
      this.#entries[this.#progressAt.shift()!] = DROPPED;
    }
    this.#entries.push(entry);
    if (this.#wakers.length > 0) this.#wake();
  }

  async started(): Promise<TurnStart> {
    this.#listeners++;
    try {
      return await Promise.race([this.#started, this.#reply.then(() => this.#started)]);
    } finally {
      this.#listeners--;
    }
  }

  finalMessage(): Promise<Reply> {
    this.#listeners++;
    return this.#reply;
  }

  async *read(): AsyncGenerator<readonly Entry[], void> {
    this.#listeners++;
    try {
      for (let next = 0; next < this.#entries.length || !this.#ended;) {
        if (next < this.#entries.length) yield this.#entries.slice(next, (next = this.#entries.length));
        else await new Promise<void>((wake) => this.#wakers.push(wake));
      }
      await this.#reply;
    } finally {
      this.#listeners--;
    }
  }

  #play(reply: Reply): void {
    const events = sdkEventsOf(reply);
    // A turn that only answered some of a reply's calls has events of its own, and that reply is not among them.
    if (this.#entries.some((entry) => "seq" in entry)) return this.onEntry({ type: "earlierReply", events });
    const position = startOf(reply.turnId ?? NO_TURN, reply.seq - 1, ALL_EVENTS);
    for (const entry of [{ type: "position", position } as const, ...events, replyStored(reply)]) {
      this.onEntry(entry);
    }
  }

  #wake(): void {
    for (const wake of this.#wakers.splice(0)) wake();
  }
}

import type { Runtime } from "../runtime/runtime.ts";
import type { TurnRecord } from "../storage/records.ts";
import type { TurnObserver } from "../turn/turn-call.ts";
import { Follower } from "./follower.ts";
import type { BareEvent } from "./rules/events.ts";
import { startOf } from "./rules/position.ts";

/** A steering message's stream starts at its own row. Any other starts with the turn. */
type From = number | null | undefined;

/** Passes on to a call's own stream the part of its turn that some other call runs, or has run. */
export class Relay {
  readonly #runtime: Runtime;
  readonly #id: string;
  readonly #observer: TurnObserver;
  readonly #signal: AbortSignal;
  #follower: Follower | undefined;

  constructor(runtime: Runtime, id: string, observer: TurnObserver, signal: AbortSignal) {
    this.#runtime = runtime;
    this.#id = id;
    this.#observer = observer;
    this.#signal = signal;
  }

  follow(turn: TurnRecord, from: From): Promise<void> {
    return this.#relay(this.#followerOf(turn.id, from).follow(["running"]));
  }

  replay(turn: TurnRecord, from: From): Promise<void> {
    return this.#relay(this.#followerOf(turn.id, from).stored(turn));
  }

  /** Brings the stream up to where the call itself goes on with the turn. */
  async handOver(turnId: string, earlier: TurnRecord | undefined): Promise<void> {
    const follower = this.#followerOf(turnId, undefined);
    if (earlier) await this.replay({ ...earlier, status: "running" }, undefined);
    this.#pass(follower.dropUnfinished());
  }

  #followerOf(turnId: string, from: From): Follower {
    if (this.#follower?.position.turnId === turnId) return this.#follower;
    if (this.#follower) this.#pass(this.#follower.dropUnfinished());
    const position = startOf(turnId, from ?? 0);
    this.#observer.onEntry({ type: "position", position });
    return (this.#follower = new Follower(this.#runtime, this.#id, position, this.#signal));
  }

  async #relay(batches: AsyncIterable<readonly BareEvent[]>): Promise<void> {
    for await (const batch of batches) this.#pass(batch);
  }

  #pass(events: readonly BareEvent[]): void {
    for (const event of events) this.#observer.onEntry(event);
  }
}

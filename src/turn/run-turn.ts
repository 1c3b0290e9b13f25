import { randomUUID } from "node:crypto";
import type { Background } from "../compaction/background.ts";
import type { State } from "../conversation/rules/snapshot.ts";
import { Outbox } from "../follow/outbox.ts";
import { Relay } from "../follow/relay.ts";
import type { Runtime } from "../runtime/runtime.ts";
import { Stopper } from "../runtime/stopper.ts";
import { traced } from "../runtime/telemetry.ts";
import { betweenTurns, busy } from "./between-turns.ts";
import { openTurn, type Opened, type Waited } from "./open-turn.ts";
import { steeringOf } from "./rules/steering.ts";
import { liveTurn } from "./rules/turn-lease.ts";
import { RunningTurn } from "./running-turn.ts";
import type { Attempt } from "./start-turn.ts";
import { lastReply, type Reply } from "./stored-replies.ts";
import type { TurnCall, TurnObserver } from "./turn-call.ts";

/** When the turn that it steers loses its process, a call leaves it to a worker for this long, then resumes it. */
const LEAVE_TO_WORKER_MS = 1500;

/** Takes a call to its reply: by running a turn, or by waiting beside the one that will answer it. */
export function runTurn(runtime: Runtime, background: Background, call: TurnCall): Promise<Reply> {
  return traced(
    "turn",
    { "gen_ai.conversation.id": call.id },
    () => new TurnRequest(runtime, background, call).run(),
    ({ seq, stop_reason }) => ({ "tidemark.outcome": stop_reason ?? "stopped", "tidemark.seq": seq }),
  );
}

class TurnRequest {
  readonly #runtime: Runtime;
  readonly #background: Background;
  readonly #stopper: Stopper;
  /** Shows the call's stream what other calls have done, and are doing, of its turn. */
  readonly #relay: Relay | undefined;
  #call: TurnCall;
  #waited: Waited | undefined;
  readonly #isUrgent: boolean;

  constructor(runtime: Runtime, background: Background, call: TurnCall) {
    this.#runtime = runtime;
    this.#background = background;
    this.#call = call;
    this.#isUrgent = call.whenBusy !== "wait";
    this.#stopper = new Stopper(runtime.activity.interrupted, call.signal);
    this.#relay = call.observer && new Relay(runtime, call.id, call.observer, this.#stopper.signal);
  }

  async run(): Promise<Reply> {
    const { id, observer } = this.#call;
    try {
      for (;;) {
        const opened = await this.#open();
        if (opened.kind === "resumedForSteering") {
          this.#driveAside(opened.attempt!);
          continue;
        }
        if (opened.kind !== "stopping") {
          observer?.onStart({ seq: "inputSeq" in opened ? opened.inputSeq : null });
        }
        if (opened.kind === "started") {
          const reply = opened.attempt && (await this.#drive(opened.attempt));
          return reply ?? (await lastReply(this.#runtime.committer.db, id));
        }
        if (opened.kind === "answered") {
          if (opened.turn) await this.#relay?.replay(opened.turn, opened.hasJoined && opened.inputSeq);
          return opened.reply;
        }
        // The history was as expected when the call was accepted, and it has interrupted all that it may.
        const whenBusy = this.#call.whenBusy === "interrupt" ? "wait" : this.#call.whenBusy;
        this.#call = { ...this.#call, expectSeq: undefined, whenBusy };
        await this.#waitBeside(opened);
      }
    } finally {
      this.#stopper.dispose();
    }
  }

  #open(): Promise<Opened> {
    const { committer, leases, newTurnId } = this.#runtime;
    const call = this.#call;
    const wanted = {
      newId: newTurnId(committer.db.now(), randomUUID()),
      token: randomUUID(),
      leaseMs: leases.ms,
    };
    return betweenTurns(
      this.#runtime,
      call.id,
      (draft, db) => openTurn(db, draft, call, wanted, this.#waited),
      {
        signal: this.#stopper.signal,
        isUrgent: this.#isUrgent || this.#waited !== undefined,
      },
    );
  }

  #drive(attempt: Attempt): Promise<Reply | undefined> {
    const relay = this.#relay;
    const turn = this.#runningTurn(attempt, this.#stopper, this.#call.observer);
    return turn.run(relay && (() => relay.handOver(attempt.turnId, attempt.earlier)));
  }

  /** Runs someone else's turn as a worker would. The call goes on waiting beside it, and its signal has no hold on it. */
  #driveAside(attempt: Attempt): void {
    const { activity, events } = this.#runtime;
    const stopper = new Stopper(activity.interrupted, undefined);
    void activity
      .track(() => this.#runningTurn(attempt, stopper, undefined).run())
      .catch((error: unknown) => events.emit("error", { error, conversationId: this.#call.id }))
      .finally(() => stopper.dispose());
  }

  #runningTurn(attempt: Attempt, stopper: Stopper, observer: TurnObserver | undefined): RunningTurn {
    const { turnId, number, earlier, isStoredTurn } = attempt;
    const place = { conversationId: this.#call.id, turnId, attempt: number, afterSeq: earlier?.lastSeq ?? 0 };
    // A turn that has no caller of its own is likely to be followed.
    const outbox = new Outbox(this.#runtime.publisher, place, { observer, alwaysStreams: isStoredTurn });
    return new RunningTurn(this.#runtime, this.#background, attempt, stopper, outbox);
  }

  async #waitBeside(
    opened: Exclude<Opened, { kind: "started" | "resumedForSteering" | "answered" }>,
  ): Promise<void> {
    const { committer, leases, waitMs } = this.#runtime;
    const turnId = "turn" in opened ? opened.turn.id : opened.turnId;
    const isRunning = (state: State): boolean => liveTurn(state, committer.db.now())?.id === turnId;
    if (opened.kind === "stopping") {
      await leases.notify(this.#call.id);
      if (!(await this.#waitWhile(isRunning, waitMs))) throw busy(waitMs);
      return;
    }

    if (opened.kind === "steering") {
      this.#waited = { ownTurnId: opened.queuedId, isSteering: true };
      const isWaiting = (state: State): boolean => {
        const steering = steeringOf(state, opened.queuedId);
        return steering !== undefined && steering.seq === undefined;
      };
      await this.#waitWhile((state) => isRunning(state) && isWaiting(state));
    } else {
      this.#waited ??= {
        ownTurnId: opened.hasJoined ? undefined : turnId,
        isSteering: opened.hasJoined === true,
      };
      await this.#relay?.follow(opened.turn, opened.hasJoined && opened.inputSeq);
      await this.#waitWhile(isRunning);
      if (!opened.hasJoined) return;
    }
    await this.#waitWhile((state) => state.turn?.id === turnId && !isRunning(state), LEAVE_TO_WORKER_MS);
  }

  /** Returns false if the condition still holds after `timeoutMs`. */
  async #waitWhile(condition: (state: State) => boolean, timeoutMs = Infinity): Promise<boolean> {
    const { committer } = this.#runtime;
    const { id } = this.#call;
    const deadline = performance.now() + timeoutMs;
    // A transaction and not a read, because only that notices a clock that was set back.
    for (let polls = 0; await committer.transact(id, ({ state }) => condition(state)); polls++) {
      if (performance.now() >= deadline) return false;
      await committer.nextChange(id, polls);
      this.#stopper.signal.throwIfAborted();
    }
    return true;
  }
}

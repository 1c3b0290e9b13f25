import type { BetaMessage } from "@anthropic-ai/sdk/resources/beta/messages/messages";
import { type ConversationIdentity, refOf } from "../anthropic/api.ts";
import { classifyFault, describe, refusalIn } from "../anthropic/rules/faults.ts";
import { sendRequest } from "../anthropic/send-request.ts";
import type { Bill } from "../billing/rules/bills.ts";
import type { Background } from "../compaction/background.ts";
import type { Transition } from "../conversation/committer.ts";
import { acceptReply, type Incoming, withFlags } from "../conversation/rules/incoming.ts";
import type { State } from "../conversation/rules/snapshot.ts";
import { hasCode } from "../errors.ts";
import type { Request } from "../history/build-request.ts";
import { makeRoom } from "../repair/make-room.ts";
import { Diagnosis } from "../repair/diagnosis.ts";
import { repairTurn } from "../repair/refused-turn.ts";
import { rollBackTurn } from "../rewind/roll-back.ts";
import { insideTurn } from "../runtime/own-turns.ts";
import { recordDetachedUsage, type Runtime } from "../runtime/runtime.ts";
import { untilAborted, type Stopper } from "../runtime/stopper.ts";
import {
  recordPartialReply,
  recordRefusal,
  recordReply,
  recordResults,
  requestOf,
  retryRequest,
  type Halt,
  type RequestStep,
  type Step,
  type ToolsStep,
} from "./rules/steps.ts";
import { runnerFor, wasOffered } from "./rules/toolbox.ts";
import { endTurn, heldTurn, interruptTurn, leaseLost, renewTurn } from "./rules/turn-lease.ts";
import { runTools, type ToolHost } from "./run-tools.ts";
import { type Reply } from "./stored-replies.ts";
import { triage } from "./triage.ts";
import type { Attempt } from "./start-turn.ts";
import type { Outbox } from "../follow/outbox.ts";
import { readSteering } from "./steering.ts";
import { endAsStopped } from "./cancel.ts";
import { cancelled } from "./rules/endings.ts";
import { rowsOfTurn } from "./rules/turn-record.ts";
import type { Draft } from "../conversation/rules/draft.ts";

/** Above this the SDK may refuse to wait for a reply that is not streamed. */
const MAX_UNSTREAMED_TOKENS = 8192;

/** Drives one attempt at a turn: each transition commits a step and names the next, and this does the waiting between. */
export class RunningTurn {
  readonly #runtime: Runtime;
  readonly #background: Background;
  readonly #attempt: Attempt;
  readonly #id: string;
  readonly #token: string;
  readonly #identity: ConversationIdentity;
  readonly #stopper: Stopper;
  readonly #outbox: Outbox;
  /** Of the request that is being refused, if one is. */
  #diagnosis: Diagnosis | undefined;
  #last: { reply: Reply; request: Request } | undefined;

  constructor(runtime: Runtime, background: Background, attempt: Attempt, stopper: Stopper, outbox: Outbox) {
    this.#runtime = runtime;
    this.#background = background;
    this.#attempt = attempt;
    this.#id = attempt.identity.id;
    this.#token = attempt.token;
    this.#identity = attempt.identity;
    this.#stopper = stopper;
    this.#outbox = outbox;
  }

  /** Runs `prepare` under the lease, and then the turn. Resolves to its last reply, if this attempt got one. */
  async run(prepare?: () => Promise<void>): Promise<Reply | undefined> {
    const { leases, events } = this.#runtime;
    const id = this.#id;
    const release = leases.hold({
      id,
      renew: (draft) => renewTurn(draft, this.#token, leases.ms),
      observe: (state) => this.#observe(state),
    });
    try {
      if (prepare) await prepare();
      this.#outbox.addRows(this.#attempt.rows);
      for (let { step } = this.#attempt; ;) {
        this.#background.consider(this.#runtime, id, this.#attempt.code.codeSettings);
        if (step.next === "done") return this.#last?.reply;
        step = step.next === "tools" ? await this.#runTools(step) : await this.#request(step);
      }
    } catch (error) {
      // If even this cannot be written, the lease runs out and the next call takes over.
      await this.#commit(async (draft, db) => {
        if (draft.state.turn?.token !== this.#token) return;
        await rollBackTurn(db, draft, "failed", describe(error));
      }).catch((failure: unknown) => events.emit("error", { error: failure, conversationId: id }));
      throw error;
    } finally {
      this.#outbox.close();
      release();
    }
  }

  async #request(step: RequestStep): Promise<Step> {
    const { api } = this.#runtime;
    const { signal } = this.#stopper;
    const outbox = this.#outbox;
    // The size is an estimate, so if no room can be made the API still gets to judge.
    if (step.prepared.overflows && !(await this.#makeRoom(step)) && !signal.aborted) {
      return this.#retry(step);
    }

    const call = await untilAborted(api.prepare(this.#identity, "turn", step.prepared.request), signal);
    if (!call) return this.#stop(step, undefined);
    const stream = outbox.wantsDeltas || call.request.max_tokens > MAX_UNSTREAMED_TOKENS;
    const outcome = await sendRequest(call, {
      signal,
      stream,
      onEvent: (event) => outbox.add(event),
      cannotRestart: outbox.isObserved,
      onBrokenOff: (envelope, requestId) =>
        recordDetachedUsage(this.#runtime, this.#identity, { kind: "turn", envelope, requestId }),
    });
    if (outcome.reply) return this.#recordReply(step, outcome.reply, outcome.requestId, call.request);

    const { error, partial } = outcome;
    if (signal.aborted) return this.#stop(step, partial);
    // Whoever reads the stream may have seen part of this reply, and must not see a second.
    if (partial?.content.length) throw error;
    return this.#recover(step, error);
  }

  async #recordReply(
    step: RequestStep,
    message: BetaMessage,
    requestId: string | null,
    request: Request,
  ): Promise<Step> {
    const bill: Bill = { kind: "turn", envelope: message, requestId };
    let triageFailure: { error: unknown } | undefined;
    let recorded: { step: Step; seq: number };
    try {
      const accepted = acceptReply(message);
      // If `needsApproval` throws, the reply is still stored, with all of its calls pending.
      const { toRun = [], awaitsApproval } =
        (await triage(accepted, request, this.#attempt, this.#stopper.signal).catch(
          (error: unknown) => void (triageFailure = { error }),
        )) ?? {};
      const reply = awaitsApproval ? withFlags(accepted, { awaitsApproval }) : accepted;
      recorded = await this.#commit(async (draft, db) => {
        this.#noticeCancel(draft.state);
        if (reply.flags.stop !== "discarded") {
          return recordReply(draft, step, { reply, bill, toRun });
        }
        // Sent again, the same history tends to be refused again, so the input goes with its reply.
        const seq = recordRefusal(draft, step, reply, bill);
        await rollBackTurn(db, draft, "failed", `The reply ended in ${message.stop_reason}.`);
        return { seq, step: { next: "done" } };
      });
    } catch (error) {
      await recordDetachedUsage(this.#runtime, this.#identity, bill);
      throw error;
    }
    if (triageFailure) throw triageFailure.error;
    const { withheld } = step.prepared.origin;
    const reply = Object.assign(
      message,
      { seq: recorded.seq, turnId: step.turn.id },
      withheld && { withheld },
    );
    this.#last = { reply, request };
    this.#diagnosis = undefined;
    return recorded.step;
  }

  async #runTools({ turn, calls }: ToolsStep): Promise<Step> {
    const { signal } = this.#stopper;
    const request = this.#last?.request;
    const host: ToolHost = {
      signal,
      runnerOf: (call) =>
        !request || wasOffered(request, call) ? runnerFor(this.#attempt.code.tools, call) : undefined,
      conversation: () => refOf(this.#identity),
      onProgress: (call, data) => this.#outbox.addProgress(call.id, data),
    };
    const results = await insideTurn(
      { id: this.#id, token: this.#token, committer: this.#runtime.committer },
      () => runTools(calls, host),
    );
    let halt: Halt | undefined;
    const step = await this.#commit(async (draft, db) => {
      const steering = await readSteering(db, draft, this.#attempt.code.approval);
      this.#noticeCancel(draft.state);
      halt = this.#halt();
      return recordResults(draft, turn, results, halt, steering);
    });
    if (halt) signal.throwIfAborted();
    return step;
  }

  /** Turns a refusal into another try wherever the history can be changed so that it will not repeat. */
  async #recover(step: RequestStep, error: unknown): Promise<Step> {
    const refusal = refusalIn(classifyFault(error));
    if (!refusal) throw error;
    const { signal } = this.#stopper;
    this.#diagnosis ??= new Diagnosis(this.#runtime, { identity: this.#identity, kind: "turn", signal });
    try {
      const isRepaired = await repairTurn(this.#runtime, this.#diagnosis, {
        id: this.#id,
        codeSettings: step.turn.codeSettings,
        error,
        refusal,
        signal,
        prepared: step.prepared,
        build: (draft) => requestOf(draft, step.turn),
        mayWrite: ({ state }) => state.turn?.token === this.#token,
      });
      if (!isRepaired) throw error;
    } catch (failure) {
      if (!signal.aborted) throw failure;
    }
    return signal.aborted ? this.#stop(step, undefined) : this.#retry(step);
  }

  #makeRoom({ turn, prepared }: RequestStep): Promise<unknown> {
    return makeRoom(this.#runtime, {
      id: this.#id,
      codeSettings: turn.codeSettings,
      prepared,
      cause: undefined,
      signal: this.#stopper.signal,
    });
  }

  #retry({ turn }: RequestStep): Promise<Step> {
    return this.#commit((draft) => retryRequest(draft, turn));
  }

  async #stop(step: RequestStep, partial: BetaMessage | undefined): Promise<never> {
    const text = partial && textSoFar(partial);
    await this.#commit(async (draft, db) => {
      heldTurn(draft, this.#token);
      if (this.#halt() === "interrupted") return interruptTurn(draft);
      if (!text) return endAsStopped(db, draft);
      recordPartialReply(draft, step, text);
      endTurn(draft, "stopped");
    });
    throw this.#stopper.signal.reason;
  }

  #halt(): Halt | undefined {
    const { aborted, reason } = this.#stopper.signal;
    return aborted ? (hasCode(reason, "closed") ? "interrupted" : "stopped") : undefined;
  }

  #observe(state: State | undefined): void {
    if (state?.turn?.token !== this.#token) return this.#stopper.stop(leaseLost());
    this.#noticeCancel(state);
    if (state.turn.followed) this.#outbox.publish();
  }

  #noticeCancel({ turn }: State): void {
    if (turn?.token === this.#token && turn.cancelled) this.#stopper.stop(cancelled());
  }

  async #commit<T>(transition: Transition<T>): Promise<T> {
    let committed!: Draft;
    const result = await this.#runtime.committer.transact(this.#id, (draft, db) =>
      transition((committed = draft), db),
    );
    this.#outbox.addRows(rowsOfTurn(committed, this.#attempt.turnId));
    return result;
  }
}

/** A reply up to its last text. What follows that may be half a block. */
function textSoFar(partial: BetaMessage): Incoming | undefined {
  const end = partial.content.findLastIndex((block) => block.type === "text" && block.text.trim() !== "");
  return end < 0 ? undefined : acceptReply({ ...partial, content: partial.content.slice(0, end + 1) });
}

import { recordBill, type Bill } from "../../billing/rules/bills.ts";
import { insertChecked } from "../../conversation/rules/append.ts";
import type { CodeSettings, PlainParams } from "../../conversation/rules/code-settings.ts";
import type { Draft, NewRow } from "../../conversation/rules/draft.ts";
import { withFlags, type Incoming } from "../../conversation/rules/incoming.ts";
import { assertFollows } from "../../conversation/rules/pairing.ts";
import { omit } from "../../history/json.ts";
import type { Block, ToolCall } from "../../history/row.ts";
import { makePermanent } from "../../rewind/rules/roll-back.ts";
import { prepareRequest, type PreparedRequest } from "./prepare-request.ts";
import { storeReply } from "./reply.ts";
import { insertResults } from "./tool-results.ts";
import { endTurn, heldTurn, interruptTurn, updateLease } from "./turn-lease.ts";
import { asRowOfTurn, updateTurn } from "./turn-record.ts";
import { joinTurn, type WaitingMessage } from "./steering.ts";
import { inputJson } from "./queued-input.ts";

// Each function here makes one commit of a turn, and returns what the turn does next.

/** What a running turn carries from one commit to the next. */
export interface TurnProgress {
  readonly id: string;
  readonly token: string;
  readonly leaseMs: number;
  readonly codeSettings: CodeSettings;
  readonly overrides: PlainParams | undefined;
  readonly maxIterations: number;
  /** No reply has come since the caller gave these `overrides`. */
  readonly isFresh: boolean;
  /** The input, until it is stored. It must wait for the results of any approved tools. */
  readonly input: NewRow | undefined;
  /** The ids of the steering messages that came before the input. */
  readonly ahead: readonly string[];
}

export type RequestStep = {
  readonly next: "request";
  readonly turn: TurnProgress;
  readonly prepared: PreparedRequest;
};
export type ToolsStep = {
  readonly next: "tools";
  readonly turn: TurnProgress;
  readonly calls: readonly ToolCall[];
};
export type Step = RequestStep | ToolsStep | { readonly next: "done" };

/** Why a turn ends early: the user stopped it, or its store is closing. */
export type Halt = "stopped" | "interrupted";

const DONE: Step = { next: "done" };

export function firstStep(
  draft: Draft,
  turn: TurnProgress,
  approved: readonly ToolCall[],
  steering: readonly WaitingMessage[],
): Step {
  if (approved.length === 0) return proceed(draft, turn, steering);
  // If the input is going to be refused, that must happen before any tool runs.
  const openCalls = draft.history.openCalls.filter((call) => !approved.includes(call));
  if (turn.input) {
    assertFollows({ ...draft.history, openCalls }, turn.input.message, "The input");
    updateTurn(draft, turn.id, { input: inputJson(turn.input) });
    updateLease(draft, { holdsInput: true });
  }
  return startTools(draft, turn, approved);
}

/** `toRun` are the reply's calls that need no one's approval. They are marked as running before they run. */
export function recordReply(
  draft: Draft,
  { turn: before, prepared }: RequestStep,
  { reply, bill, toRun }: { reply: Incoming; bill: Bill; toRun: readonly ToolCall[] },
): { step: Step; seq: number } {
  const { replies = 0 } = heldTurn(draft, before.token);
  updateLease(draft, { replies: replies + 1 });
  const turn = { ...before, isFresh: false };
  recordBill(draft, bill);
  const seq = storeReply(draft, asRowOfTurn(draft, turn.id, reply), prepared);
  makePermanent(draft);
  if (toRun.length > 0) return { seq, step: startTools(draft, turn, toRun) };
  return { seq, step: reply.flags.stop === "paused" ? proceed(draft, turn) : finish(draft) };
}

/** Stores a reply that the API told us to discard, as a row that the turn's failure will set aside. */
export function recordRefusal(
  draft: Draft,
  { turn, prepared }: RequestStep,
  reply: Incoming,
  bill: Bill,
): number {
  const { unansweredFrom } = heldTurn(draft, turn.token);
  recordBill(draft, bill);
  const seq = draft.insert([asRowOfTurn(draft, turn.id, { ...reply, origin: prepared.origin })]);
  updateLease(draft, { unansweredFrom: unansweredFrom ?? seq });
  return seq;
}

export function recordResults(
  draft: Draft,
  turn: TurnProgress,
  results: readonly Block[],
  halt: Halt | undefined,
  steering: readonly WaitingMessage[],
): Step {
  heldTurn(draft, turn.token);
  insertResults(draft, results, turn.id);
  updateLease(draft, { running: undefined, unansweredFrom: turn.input && draft.lastSeq + 1 });
  if (!halt) return proceed(draft, turn, steering);
  insertInput(draft, turn);
  if (halt === "interrupted") interruptTurn(draft);
  else endTurn(draft, "stopped");
  return DONE;
}

/** Builds the request anew, after a compaction or a repair. */
export function retryRequest(draft: Draft, turn: TurnProgress): Step {
  heldTurn(draft, turn.token);
  return proceed(draft, turn);
}

/** Stores as much of a reply as had come when the user stopped it. */
export function recordPartialReply(draft: Draft, { turn, prepared }: RequestStep, partial: Incoming): void {
  storeReply(draft, asRowOfTurn(draft, turn.id, withFlags(partial, { stop: "cut_off" })), prepared);
}

export function requestOf(draft: Draft, { codeSettings, overrides, isFresh }: TurnProgress): PreparedRequest {
  const prepared = prepareRequest(draft, codeSettings, overrides);
  const { tool_choice: choice } = prepared.request;
  const isForced = choice?.type === "any" || choice?.type === "tool";
  // Forced again after each result, the model could never do anything but call the tool.
  if (!isForced || !draft.history.midTurn || (isFresh && overrides?.tool_choice)) return prepared;
  return {
    ...prepared,
    request: { ...prepared.request, tool_choice: { ...omit(choice, "name"), type: "auto" } },
  };
}

function proceed(draft: Draft, before: TurnProgress, steering: readonly WaitingMessage[] = []): Step {
  const cameFirst = ({ turn }: WaitingMessage): boolean => before.ahead.includes(turn.id);
  const ahead = before.input && draft.history.openCalls.length === 0 ? steering.filter(cameFirst) : [];
  joinTurn(draft, ahead);
  const turn = insertInput(draft, before);
  const { openCalls, openServerCalls, paused, awaitsReply } = draft.history;
  const { replies = 0 } = draft.state.turn!;
  if (openCalls.length > 0 || !awaitsReply || replies >= turn.maxIterations) return finish(draft);
  // A message in the middle of the API's own work would abandon that work, and the thinking that is bound to it.
  if (!paused && openServerCalls.length === 0) {
    joinTurn(
      draft,
      steering.filter((each) => !ahead.includes(each)),
    );
  }
  const prepared = requestOf(draft, turn);
  // The lease is renewed by the commits that a turn makes anyway.
  updateLease(draft, { expiresAt: draft.now + turn.leaseMs });
  return { next: "request", turn, prepared };
}

/** Puts the input of the turn that holds the lease into the history. */
export function storeInput(draft: Draft, input: NewRow): void {
  const { id, holdsInput } = draft.state.turn!;
  insertChecked(draft, [asRowOfTurn(draft, id, input)], () => "The input");
  updateTurn(draft, id, { inputSeq: draft.lastSeq, input: null });
  if (holdsInput) updateLease(draft, { holdsInput: undefined });
}

function insertInput(draft: Draft, turn: TurnProgress): TurnProgress {
  if (turn.input) storeInput(draft, turn.input);
  return { ...turn, input: undefined };
}

function startTools(draft: Draft, turn: TurnProgress, calls: readonly ToolCall[]): Step {
  makePermanent(draft);
  updateLease(draft, { running: calls.map((call) => call.id), expiresAt: draft.now + turn.leaseMs });
  return { next: "tools", turn, calls };
}

function finish(draft: Draft): Step {
  endTurn(draft, draft.history.openCalls.length > 0 ? "waiting" : "done");
  return DONE;
}

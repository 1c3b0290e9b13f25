import { assertTip, resultIds } from "../conversation/rules/append.ts";
import type { Draft } from "../conversation/rules/draft.ts";
import type { TurnLease } from "../conversation/rules/snapshot.ts";
import { TidemarkError } from "../errors.ts";
import { selectTurn } from "../storage/queries/turns.ts";
import type { TurnRecord } from "../storage/records.ts";
import type { Sql } from "../storage/storage.ts";
import { findEarlier, type Earlier } from "./earlier-turn.ts";
import { cancelled, turnDeleted, assertEndedWell } from "./rules/endings.ts";
import { canStartQueued } from "./rules/queued-turn.ts";
import { steeringOf } from "./rules/steering.ts";
import type { LeaseRequest } from "./rules/take-lease.ts";
import { liveTurn, TurnInProgress, updateLease } from "./rules/turn-lease.ts";
import { startTurn, type Started } from "./start-turn.ts";
import { storeSteering, isPlainMessage } from "./steering.ts";
import { lastReply, type Reply } from "./stored-replies.ts";
import type { TurnCall } from "./turn-call.ts";
import { selectQueue } from "../storage/queries/queue.ts";
import { assertReplaceable } from "../rewind/edit.ts";
import { assertKnownCalls } from "./rules/decisions.ts";
import { assertFollows } from "../conversation/rules/pairing.ts";

/** What came of a call's first commit. */
export type Opened =
  | Started
  /** There is nothing to run: an earlier call got this reply, in `turn` if that is known. */
  | ({ readonly kind: "answered"; readonly reply: Reply } & Pick<Earlier, "turn" | "inputSeq" | "hasJoined">)
  /** The running turn is the call's own, or has taken in its message. */
  | ({ readonly kind: "following"; readonly turn: TurnRecord } & Pick<Earlier, "inputSeq" | "hasJoined">)
  /** The call's message is stored as the queued turn `queuedId`, and waits to join the running one. */
  | { readonly kind: "steering"; readonly turnId: string; readonly queuedId: string }
  /** The call has resumed the interrupted turn that its message is for. */
  | (Omit<Started, "kind"> & { readonly kind: "resumedForSteering" })
  /** The running turn has been asked to stop. */
  | { readonly kind: "stopping"; readonly turnId: string };

/** Not a failure: another worker has got to the turn first. */
export class TurnTaken extends Error {}

/** What a call that has already waited beside a running turn was waiting for. */
export interface Waited {
  /** Its own turn. Undefined if its message had already joined another. */
  readonly ownTurnId: string | undefined;
  readonly isSteering: boolean;
}

/** Decides what a call does, given what is running. */
export async function openTurn(
  db: Sql,
  draft: Draft,
  call: TurnCall,
  wanted: LeaseRequest,
  waited?: Waited,
): Promise<Opened> {
  if (call.turnId !== undefined) return startStoredTurn(db, draft, call, wanted, call.turnId);
  const ownTurn = waited?.ownTurnId ? await selectTurn(db, draft.id, waited.ownTurnId) : undefined;
  if (ownTurn?.status === "stopped") throw cancelled();
  const earlier = await findEarlier(db, draft, call);
  if (earlier.reply) return { ...earlier, kind: "answered", reply: earlier.reply };
  if (waited && !earlier.turn) assertMayStartAfresh(waited, ownTurn);

  const { turn: lease } = draft.state;
  if (lease && liveTurn(draft.state, draft.now)) {
    return meetRunningTurn(db, draft, call, wanted, earlier, lease);
  }
  const isSteering = earlier.hasJoined || steeringOf(draft.state, earlier.turn?.id) !== undefined;
  if (lease && !lease.cancelled) {
    // A message that steers an interrupted turn does not end it. The turn goes on, and takes the message in.
    if (isSteering) {
      return { ...(await startStoredTurn(db, draft, call, wanted, lease.id)), kind: "resumedForSteering" };
    }
    if (call.whenBusy === "steer" && !earlier.turn) return steer(db, draft, call, wanted, lease);
  }
  if (isSteering && !lease && !canStartQueued(draft)) {
    // The turn has ended on a pending call. The message stays queued, and joins the turn that answers that call.
    return { kind: "answered", reply: await lastReply(db, draft.id), inputSeq: null };
  }
  if (!isSteering && earlier.turn?.status === "queued") {
    const [next] = await selectQueue(db, draft.id, 1);
    if (next?.id !== earlier.turn.id) {
      throw call.whenBusy === "reject" ? rejected(next!.id) : new TurnInProgress();
    }
  }
  if (!earlier.turn) assertTip(draft, call.expectSeq);
  return startTurn(db, draft, call, wanted, earlier);
}

async function meetRunningTurn(
  db: Sql,
  draft: Draft,
  call: TurnCall,
  wanted: LeaseRequest,
  earlier: Earlier,
  running: TurnLease,
): Promise<Opened> {
  const { turn } = earlier;
  if (earlier.isRetry && turn?.id === running.id) return { ...earlier, kind: "following", turn };
  if (turn && steeringOf(draft.state, turn.id)) {
    return { kind: "steering", turnId: running.id, queuedId: turn.id };
  }
  if (call.whenBusy === "reject") throw rejected(running.id);
  if (call.whenBusy === "wait" || turn?.status === "queued" || (call.whenBusy === "steer" && turn)) {
    throw new TurnInProgress();
  }
  if (call.whenBusy === "steer") return steer(db, draft, call, wanted, running);

  await assertWorthStopping(db, draft, call);
  if (!running.cancelled) updateLease(draft, { cancelled: true });
  // Unless the message takes its place now, a worker will start the next queued turn first.
  const needsPlace = !turn && isPlainMessage(call) && (await selectQueue(db, draft.id, 1)).length > 0;
  return needsPlace ? steer(db, draft, call, wanted, running) : { kind: "stopping", turnId: running.id };
}

/** A call that will be refused anyway must not stop a turn first. */
async function assertWorthStopping(
  db: Sql,
  draft: Draft,
  { expectSeq, replaceFrom, decisions, input }: TurnCall,
): Promise<void> {
  assertTip(draft, expectSeq);
  if (replaceFrom !== undefined) return assertReplaceable(db, draft, replaceFrom);
  assertKnownCalls(draft, decisions);
  if (input && resultIds(input.message).length > 0) assertFollows(draft.history, input.message, "The input");
}

async function steer(
  db: Sql,
  draft: Draft,
  call: TurnCall,
  { newId }: LeaseRequest,
  { id }: TurnLease,
): Promise<Opened> {
  assertTip(draft, call.expectSeq);
  return { kind: "steering", turnId: id, queuedId: await storeSteering(db, draft, call, newId) };
}

async function startStoredTurn(
  db: Sql,
  draft: Draft,
  call: TurnCall,
  wanted: LeaseRequest,
  turnId: string,
): Promise<Started> {
  const turn = await selectTurn(db, draft.id, turnId);
  const { turn: lease } = draft.state;
  const isFree =
    turn?.status === "queued"
      ? canStartQueued(draft)
      : lease?.id === turnId && !lease.cancelled && !liveTurn(draft.state, draft.now);
  if (!turn || !isFree) throw new TurnTaken();
  const { id, codeSettings, tools, approval, whenBusy } = call;
  const borrowed = {
    id,
    turnId,
    codeSettings,
    tools,
    approval,
    whenBusy,
    decisions: new Map(),
  };
  return startTurn(db, draft, borrowed, wanted, { turn, inputSeq: null });
}

/** A call that was only waiting must not bring back what has been rewound or deleted since. */
function assertMayStartAfresh({ isSteering }: Waited, ownTurn: TurnRecord | undefined): void {
  if (ownTurn?.status === "failed" && !isSteering) return;
  if (ownTurn) assertEndedWell(ownTurn);
  throw turnDeleted();
}

function rejected(turnId: string): TidemarkError {
  return new TidemarkError("busy", "Another turn has this conversation. Try again when it has ended.", {
    details: { turnId },
  });
}

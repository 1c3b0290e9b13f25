import { assertTip } from "../conversation/rules/append.ts";
import type { Draft } from "../conversation/rules/draft.ts";
import type { TurnLease } from "../conversation/rules/snapshot.ts";
import { TidemarkError } from "../errors.ts";
import { selectTurn } from "../storage/queries/turns.ts";
import type { TurnRecord } from "../storage/records.ts";
import type { Sql } from "../storage/storage.ts";
import { findEarlier, type Earlier } from "./earlier-turn.ts";
import { cancelled, turnDeleted } from "./rules/endings.ts";
import { canStartQueued } from "./rules/queued-turn.ts";
import { steeringOf } from "./rules/steering.ts";
import type { Claim } from "./rules/take-lease.ts";
import { liveTurn, TurnInProgress, updateLease } from "./rules/turn-lease.ts";
import { startTurn, type Started } from "./start-turn.ts";
import { storeSteering } from "./steering.ts";
import { lastReply, type Reply } from "./stored-replies.ts";
import type { TurnCall } from "./turn-call.ts";

/** What came of a call's first commit. */
export type Opened =
  | Started
  /** There is nothing to run: an earlier call got this reply, in `turn` if that is known. */
  | ({ readonly kind: "answered"; readonly reply: Reply } & Pick<Earlier, "turn" | "inputSeq" | "hasJoined">)
  /** The running turn is the call's own, or has taken in its message. */
  | ({ readonly kind: "following"; readonly turn: TurnRecord } & Pick<Earlier, "inputSeq" | "hasJoined">)
  /** The call's message is stored as the queued turn `queuedId`, and waits to join the running one. */
  | { readonly kind: "steering"; readonly turnId: string; readonly queuedId: string }
  /** The running turn has been asked to stop. */
  | { readonly kind: "stopping"; readonly turnId: string };

/** Not a failure: another worker has got to the turn first. */
export class TurnTaken extends Error {}

/** The call has already waited beside a running turn. A turn that its message only joined is not its own. */
export interface Waited {
  readonly ownTurnId?: string;
}

/** Decides what a call does, given what is running. */
export async function openTurn(
  db: Sql,
  draft: Draft,
  call: TurnCall,
  claim: Claim,
  waited?: Waited,
): Promise<Opened> {
  if (call.turnId !== undefined) return startOthersTurn(db, draft, call, claim, call.turnId);
  if (waited) await assertStillWanted(db, draft, waited);
  const earlier = await findEarlier(db, draft, call);
  if (earlier.reply) return { ...earlier, kind: "answered", reply: earlier.reply };

  const running = liveTurn(draft.state, draft.now);
  if (running) return meetRunningTurn(db, draft, call, claim, earlier, running);

  const isSteering = earlier.hasJoined || steeringOf(draft.state, earlier.turn?.id) !== undefined;
  const { turn: interrupted } = draft.state;
  // The message was meant for that turn, so the turn goes on with it.
  if (isSteering && interrupted && !interrupted.cancelled) {
    return startOthersTurn(db, draft, call, claim, interrupted.id);
  }
  if (isSteering && !interrupted && !canStartQueued(draft)) {
    // The turn has ended on a pending call. The message stays queued, and joins the turn that answers that call.
    return { kind: "answered", reply: await lastReply(db, draft.id), inputSeq: null };
  }
  if (!earlier.turn) assertTip(draft, call.expectSeq);
  return startTurn(db, draft, call, claim, earlier);
}

async function meetRunningTurn(
  db: Sql,
  draft: Draft,
  call: TurnCall,
  claim: Claim,
  earlier: Earlier,
  running: TurnLease,
): Promise<Opened> {
  const { turn } = earlier;
  if (earlier.isRetry && turn?.id === running.id) return { ...earlier, kind: "following", turn };
  if (turn && steeringOf(draft.state, turn.id)) {
    return { kind: "steering", turnId: running.id, queuedId: turn.id };
  }

  if (call.whenBusy === "reject") {
    throw new TidemarkError(
      "busy",
      "Another turn is running in this conversation. Try again when it has ended.",
      {
        details: { turnId: running.id },
      },
    );
  }
  if (call.whenBusy === "wait" || (call.whenBusy === "steer" && turn)) throw new TurnInProgress();
  assertTip(draft, call.expectSeq);
  if (call.whenBusy === "steer") {
    return {
      kind: "steering",
      turnId: running.id,
      queuedId: await storeSteering(db, draft, call, claim.newId),
    };
  }
  if (!running.cancelled) updateLease(draft, { cancelled: true });
  return { kind: "stopping", turnId: running.id };
}

async function startOthersTurn(
  db: Sql,
  draft: Draft,
  call: TurnCall,
  claim: Claim,
  turnId: string,
): Promise<Started> {
  const turn = await selectTurn(db, draft.id, turnId);
  const { turn: lease } = draft.state;
  const isFree =
    turn?.status === "queued"
      ? canStartQueued(draft)
      : lease?.id === turnId && !lease.cancelled && !liveTurn(draft.state, draft.now);
  if (!turn || !isFree) throw new TurnTaken();
  const { id, codeSettings, tools, approval, whenBusy, signal, observer } = call;
  const borrowed = {
    id,
    turnId,
    codeSettings,
    tools,
    approval,
    whenBusy,
    signal,
    observer,
    decisions: new Map(),
  };
  return startTurn(db, draft, borrowed, claim, { turn, inputSeq: null });
}

/** Without this check, a call that was only waiting would start again what the user has stopped or deleted. */
async function assertStillWanted(db: Sql, draft: Draft, { ownTurnId }: Waited): Promise<void> {
  if (!draft.exists) throw turnDeleted();
  if (ownTurnId && (await selectTurn(db, draft.id, ownTurnId))?.status === "stopped") throw cancelled();
}

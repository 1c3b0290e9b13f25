import { parseFlags, parseMessage } from "../conversation/codec.ts";
import { resultIds } from "../conversation/rules/append.ts";
import type { Draft } from "../conversation/rules/draft.ts";
import { assertSameCall, type Key } from "../conversation/rules/keys.ts";
import { TidemarkError } from "../errors.ts";
import { tipSeq } from "../history/row.ts";
import { isInHistory } from "../rewind/restore-plan.ts";
import { scanRows, selectRow } from "../storage/queries/transcript.ts";
import { selectKeyUses, selectTurn } from "../storage/queries/turns.ts";
import type { TranscriptRecord, TurnRecord } from "../storage/records.ts";
import type { Sql } from "../storage/storage.ts";
import { lastReply, replyOfTurn, type Reply, finalReply } from "./stored-replies.ts";
import type { TurnCall } from "./turn-call.ts";
import { steeringOf } from "./rules/steering.ts";

/** What an earlier call has already done of this one. With neither a reply nor a turn, this one starts afresh. */
export interface Earlier {
  /** It finished, with this reply. */
  readonly reply?: Reply | undefined;
  /** The turn that it started or joined. With no `reply`, that turn is unfinished, and can be run or resumed. */
  readonly turn?: TurnRecord | undefined;
  /** It was found by the call's key. */
  readonly isRetry?: true;
  /** The input is a steering message, and `turn` is the one that it joined. */
  readonly hasJoined?: true;
  /** Where its input is stored, if it is. */
  readonly inputSeq: number | null;
}

/** How the id of a turn that was running at the migration from format 1 starts. */
const MIGRATED_TURN = "00000000-0000";

const NOTHING: Earlier = { inputSeq: null };

/** A retry finds its turn by its key. A call that brings nothing new resumes the turn that was left unfinished. */
export async function findEarlier(db: Sql, draft: Draft, call: TurnCall): Promise<Earlier> {
  if (!draft.exists) return NOTHING;
  const retried = call.key && (await findByKey(db, draft, call, call.key));
  if (retried) return { ...retried, isRetry: true };
  const bringsNothing = !call.input && call.replaceFrom === undefined && call.decisions.size === 0;
  return bringsNothing ? { turn: await unfinishedTurn(db, draft, call), inputSeq: null } : NOTHING;
}

/** Whether a turn's key is closed to other content. It is free again once what the turn wrote has been set aside. */
export async function holdsKey(
  db: Sql,
  draft: Draft,
  { inputSeq, lastSeq, status }: TurnRecord,
): Promise<boolean> {
  const seq = inputSeq ?? lastSeq;
  return seq === null ? status !== "failed" : isInHistory(db, draft, seq);
}

async function findByKey(db: Sql, draft: Draft, call: TurnCall, key: Key): Promise<Earlier | undefined> {
  const { turnId, seq } = await selectKeyUses(db, draft.id, key.digest);
  const turn = turnId === null ? undefined : await selectTurn(db, draft.id, turnId);
  if (turn?.fingerprint === key.fingerprint) {
    const joinedAt = steeringOf(draft.state, turn.id)?.seq;
    if (joinedAt !== undefined) return outcomeOfJoined(db, draft, draft.state.turn!.id, joinedAt);
    const outcome = await outcomeOf(db, draft, call, turn);
    if (outcome !== NOTHING || seq === null) return outcome;
  }
  if (turn && turn.fingerprint !== key.fingerprint && (await holdsKey(db, draft, turn))) {
    assertSameCall(key, turn.fingerprint);
  }
  const row = seq === null ? undefined : await selectRow(db, draft.id, seq);
  if (!row) return undefined;
  assertSameCall(key, parseFlags(row.flags).keyed?.fingerprint);
  const isSteering = row.turnId !== null && !row.turnId.startsWith(MIGRATED_TURN);
  return isSteering
    ? outcomeOfJoined(db, draft, row.turnId, row.seq)
    : outcomeInFormat1(db, draft, call, row);
}

async function outcomeOf(db: Sql, draft: Draft, call: TurnCall, turn: TurnRecord): Promise<Earlier> {
  const { status, lastSeq, startSeq } = turn;
  const inputSeq =
    turn.inputSeq !== null && (await isInHistory(db, draft, turn.inputSeq)) ? turn.inputSeq : null;
  if (turn.finishedAt === null) return { turn, inputSeq };
  const isFinished = status === "done" || status === "waiting";
  if (call.input && inputSeq === null) {
    // A question that is not in the history can be asked afresh. An edit could discard what was said since.
    if (call.replaceFrom === undefined || isFinished) return NOTHING;
  } else if (isFinished || status === "stopped") {
    const reply = await replyOfTurn(db, draft.id, turn);
    if (isFinished) return { reply: reply ?? (await lastReply(db, draft.id, startSeq + 1)), turn, inputSeq };
    if (reply?.seq === lastSeq) return { reply, turn, inputSeq };
  }
  if (!isWhereItEnded(draft, turn)) throw superseded(turn.id);
  return { turn, inputSeq };
}

/** A steering message ends as the turn that it joined does. */
async function outcomeOfJoined(db: Sql, draft: Draft, turnId: string, inputSeq: number): Promise<Earlier> {
  const turn = await selectTurn(db, draft.id, turnId);
  if (!turn) throw superseded(turnId);
  if (turn.finishedAt === null) return { turn, inputSeq, hasJoined: true };
  return { reply: await finalReply(db, draft.id, turn), turn, inputSeq, hasJoined: true };
}

/** Format 1 had no turns. It put a turn's key on its first row, and a flag on its last. */
async function outcomeInFormat1(
  db: Sql,
  draft: Draft,
  call: TurnCall,
  first: TranscriptRecord,
): Promise<Earlier> {
  const inputSeq = call.input ? first.seq : null;
  for await (const page of scanRows(db, draft.id, { after: first.seq - 1 }, 4)) {
    for (const row of page) {
      const { endsTurn, restates } = parseFlags(row.flags);
      const isInput = row.role === "user" && !restates && resultIds(parseMessage(row)).length === 0;
      if (row.turnId?.startsWith(MIGRATED_TURN)) {
        return outcomeOf(db, draft, call, { ...(await selectTurn(db, draft.id, row.turnId))!, inputSeq });
      }
      if (row.seq > first.seq && (isInput || row.turnId !== null)) throw superseded();
      if (endsTurn) return { reply: await lastReply(db, draft.id, row.seq + 1), inputSeq };
    }
  }
  return { turn: await unfinishedTurn(db, draft, call), inputSeq };
}

async function unfinishedTurn(db: Sql, draft: Draft, { key }: TurnCall): Promise<TurnRecord | undefined> {
  const { turn: lease, lastTurnId } = draft.state;
  const id = lease?.id ?? (draft.history.awaitsReply ? lastTurnId : undefined);
  const turn = id === undefined ? undefined : await selectTurn(db, draft.id, id);
  // A turn stores only one key, so a call with a new key cannot resume a turn that already has one.
  if (!turn || (key && turn.key !== null)) return undefined;
  if (lease) return turn;
  const isUnfinished = turn.status !== "done" && turn.status !== "waiting";
  return isUnfinished && tipSeq(draft.rows) === turn.lastSeq ? turn : undefined;
}

/** Whether nothing has been said or taken back since the turn ended. */
function isWhereItEnded({ rows }: Draft, turn: TurnRecord): boolean {
  return tipSeq(rows) === turn.tipSeq;
}

function superseded(turnId?: string): TidemarkError {
  return new TidemarkError(
    "superseded",
    "This key's turn ended without its reply, and the conversation has gone on since. " +
      "To ask again, send it with a new key.",
    { details: turnId ? { turnId } : {} },
  );
}

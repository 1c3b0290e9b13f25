import { APIUserAbortError } from "@anthropic-ai/sdk/core/error";
import { TidemarkError } from "../errors.ts";
import type { Runtime } from "../runtime/runtime.ts";
import { selectConversation } from "../storage/queries/conversations.ts";
import { selectTurn } from "../storage/queries/turns.ts";
import type { TurnRecord } from "../storage/records.ts";
import { assertEndedWell, turnDeleted, retriedSince } from "../turn/rules/endings.ts";
import { holdsTurn } from "../turn/rules/turn-lease.ts";
import { finalReply } from "../turn/stored-replies.ts";
import type { TurnView } from "./feed.ts";
import { Follower } from "./follower.ts";
import { parseCursor, startOf, type Position } from "./rules/position.ts";
import { TurnStream, type StreamSource } from "./turn-stream.ts";
import { selectRow } from "../storage/queries/transcript.ts";
import type { Sql } from "../storage/storage.ts";

export interface FollowOptions {
  /** Follows this turn, whether it is queued, running or finished. By default, the one that is running. */
  turnId?: string | undefined;
  /** The `cursor` of the last event that you have. It names its turn too. Null or empty means none. */
  after?: string | null | undefined;
  /** Stops following, and not the turn. */
  signal?: AbortSignal | undefined;
}

export type FollowedTurn = TurnStream & { readonly turnId: string };

/** A follower waits for a queued turn to start, and for an interrupted one to be resumed. */
const UNFINISHED = ["queued", "running", "interrupted"] as const;

export async function follow(
  runtime: Runtime,
  id: string,
  options: FollowOptions,
): Promise<FollowedTurn | null> {
  const cursor = options.after ? parseCursor(options.after) : undefined;
  if (cursor && options.turnId !== undefined && options.turnId !== cursor.turnId) {
    throw new TidemarkError(
      "invalid_option",
      "`after` is a cursor of another turn than `turnId`. Pass only one.",
    );
  }
  const turnId = options.turnId ?? cursor?.turnId ?? (await currentTurnId(runtime, id));
  if (turnId === undefined || !(await selectTurn(runtime.committer.db, id, turnId))) return null;
  return Object.assign(new TurnStream(storedSource(runtime, id, cursor ?? startOf(turnId), options.signal)), {
    turnId,
  });
}

async function currentTurnId({ committer: { db }, feeds }: Runtime, id: string): Promise<string | undefined> {
  const conversation = await selectConversation(db, id);
  if (!conversation?.turnId) return undefined;
  const mayGoOn = holdsTurn(conversation, db.now()) || !feeds.isAbandoned(conversation.turnExpiresAt);
  return mayGoOn ? conversation.turnId : undefined;
}

/** Nothing is read until someone asks, and nothing is kept, so a stream that is dropped needs no closing. */
function storedSource(
  runtime: Runtime,
  id: string,
  position: Position,
  signal: AbortSignal | undefined,
): StreamSource {
  const { activity, committer, feeds } = runtime;
  const asAbort = (error: unknown): unknown => (signal?.aborted ? new APIUserAbortError() : error);
  async function after(phases: readonly TurnView["phase"][]): Promise<TurnRecord> {
    let view: TurnView | undefined;
    do {
      view = await feeds.next(id, position.turnId, view, signal).catch((error: unknown) => {
        throw asAbort(error);
      });
    } while (phases.includes(view.phase));
    return turnIn(view);
  }
  return {
    async *read() {
      const follower = new Follower(runtime, id, position, signal);
      yield [{ type: "position", position }];
      try {
        let checked = { position, attempts: 1 };
        for await (const events of follower.follow(UNFINISHED)) {
          const turn = follower.view!.turn!;
          if (turn.attempts > checked.attempts) {
            await activity.untilClosed(() => assertStillPartOf(committer.db, id, turn, checked.position));
          }
          checked = { position: follower.position, attempts: turn.attempts };
          yield events;
        }
      } catch (error) {
        throw asAbort(error);
      }
      assertEndedWell(turnIn(follower.view!));
    },
    started: async () => ({ seq: (await after(["queued"])).inputSeq }),
    async finalMessage() {
      const turn = await after(UNFINISHED);
      return activity.untilClosed(() => finalReply(committer.db, id, turn));
    },
  };
}

/** A turn can fail and be retried between two looks. A reader may then have a row that the failure set aside. */
async function assertStillPartOf(db: Sql, id: string, turn: TurnRecord, position: Position): Promise<void> {
  if (position.rowEvents === 0 || turn.status === "failed" || turn.status === "stopped") return;
  if ((await selectRow(db, id, position.seq))?.reason === "failed") throw retriedSince(turn.id);
}

function turnIn({ turn, phase }: TurnView): TurnRecord {
  if (!turn) throw turnDeleted();
  // A process that dies leaves its turn marked as running.
  return phase === "abandoned" ? { ...turn, status: "interrupted" } : turn;
}

import { sql, type SQL } from "drizzle-orm";
import { LIMITS } from "../../limits.ts";
import type { TurnRecord, WholeTurnRecord } from "../records.ts";
import type { Dialect, Sql } from "../storage.ts";
import { allOf } from "./fragments.ts";
import { interruptedConversations, turnColumns } from "./turns.ts";
import { ownedBy, type OwnerFilter } from "./conversations.ts";

// The queue is the rows of `tidemark_turns` that have the status 'queued'.

export type QueuedTurn = Pick<
  WholeTurnRecord,
  "id" | "key" | "fingerprint" | "options" | "account" | "user" | "input" | "createdAt"
>;

/** Why a turn was not queued. */
export interface QueueRefusal {
  /** It was queued after all, by a try whose answer was lost. */
  readonly ownId: string | null;
  readonly foreignId: string | null;
  /** The turn that has its key, and what the call with that key held. */
  readonly turnId: string | null;
  readonly fingerprint: string | null;
  /** The flags and the turn of the message that has its key. */
  readonly keyedFlags: string | null;
  readonly keyedTurnId: string | null;
}

/** A conversation's queued turns, in the order in which they will run. */
export function selectQueue(db: Sql, id: string, limit: number = LIMITS.queuedTurns): Promise<TurnRecord[]> {
  return db.select(sql`
    select ${turnColumns(db.dialect)} from tidemark_turns as t
    where ${queuedIn(id)} order by position, id limit ${limit}`);
}

/**
 * One insert that locks no row, so that it can run in the host's transaction. It returns no row if the
 * conversation is another account's, the key is in use, or the queue is full. @internal
 */
export function insertQueued(dialect: Dialect, id: string, turn: QueuedTurn): SQL {
  const { foreign, keyedTurn, keyedMessage } = obstacles(id, turn);
  return sql`
    insert into tidemark_turns
      (id, conversation_id, status, attempts, start_seq, created_at, key, fingerprint, options, account, user_id, input,
        enqueue_key, position)
    select ${turn.id}, ${id}, 'queued', 0, 0, ${dialect.time(turn.createdAt)}, ${turn.key}, ${turn.fingerprint},
      ${turn.options}, ${turn.account}, ${turn.user}, ${turn.input}, ${turn.key}, queue.last_position + 1
    from (select count(*) as turns, coalesce(max(position), 0) as last_position
      from tidemark_turns where ${queuedIn(id)}) as queue
    where queue.turns < ${LIMITS.queuedTurns} and not exists (${foreign})
      and not exists (select 1 ${keyedTurn}) and not exists (${keyedMessage})
    on conflict do nothing returning id`;
}

/** Returns one `QueueRefusal`. If all of it is null, the queue was full. @internal */
export function selectQueueRefusal(id: string, turn: QueuedTurn): SQL {
  const { foreign, keyedTurn, keyedMessage } = obstacles(id, turn);
  return sql`select (${foreign} limit 1) as "foreignId",
    (select id from tidemark_turns where conversation_id = ${id} and id = ${turn.id}) as "ownId", 
    (select marks from (${keyedMessage}) as m limit 1) as "keyedFlags",
    (select turn_id from (${keyedMessage}) as m limit 1) as "keyedTurnId",
    (select t.id ${keyedTurn} order by t.id desc limit 1) as "turnId",
    (select t.fingerprint ${keyedTurn} order by t.id desc limit 1) as fingerprint`;
}

/** Conversations whose next queued turn can start, the longest waiting first. One may be listed twice. */
export function selectReady(db: Sql, except: readonly string[], limit: number): Promise<{ id: string }[]> {
  return db.select(sql`
    select t.conversation_id as id
    from tidemark_turns as t left join tidemark_conversations as c on c.id = t.conversation_id
    where t.finished_at is null and t.status = 'queued' and c.turn_id is null and coalesce(c.open_calls, 0) = 0
      and not (${db.dialect.oneOf(sql`t.conversation_id`, except)})
    order by t.id limit ${limit}`);
}

export function selectInterrupted(
  db: Sql,
  except: readonly string[],
  limit: number,
): Promise<{ id: string }[]> {
  return db.select(sql`
    ${interruptedConversations(db.now())} and not (${db.dialect.oneOf(sql`held.id`, except)}) limit ${limit}`);
}

/** Some of the turns that an owner's handles have queued. */
export function selectQueuedBy(
  db: Sql,
  owner: OwnerFilter,
  limit: number,
): Promise<{ id: string; turnId: string }[]> {
  return db.select(sql`
    select conversation_id as id, id as "turnId" from tidemark_turns
    where finished_at is null and status = 'queued' and ${ownedBy(owner)} limit ${limit}`);
}

function queuedIn(id: string): SQL {
  return sql`conversation_id = ${id} and status = 'queued'`;
}

function obstacles(
  id: string,
  { account, user, key }: QueuedTurn,
): Record<"foreign" | "keyedTurn" | "keyedMessage", SQL> {
  const isForeign = sql`not coalesce(${ownedBy({ account: account ?? undefined, user: user ?? undefined })}, false)`;
  const conversation = sql`select id from tidemark_conversations where id = ${id}`;
  const hasKey = allOf(sql`conversation_id = ${id}`, key === null ? sql`false` : sql`key = ${key}`);
  return {
    // Until the conversation exists, it belongs to whoever has queued a turn for it.
    foreign: sql`${conversation} and ${isForeign} union all
      select id from tidemark_turns where ${queuedIn(id)} and ${isForeign} and not exists (${conversation})`,
    // A failed turn frees its key, unless its input stayed in the history.
    keyedTurn: sql`from tidemark_turns as t where ${hasKey} and not (status = 'failed' and (input_seq is null or
      exists (select 1 from tidemark_archive where conversation_id = ${id} and seq = t.input_seq and reason = 'failed')))`,
    keyedMessage: sql`select marks, turn_id from tidemark_messages where ${hasKey} union all
      select marks, turn_id from tidemark_archive where ${hasKey} and reason = 'summarized'`,
  };
}

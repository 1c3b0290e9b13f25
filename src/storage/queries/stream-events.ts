import { sql, type SQL } from "drizzle-orm";
import type { ConversationRecord, TurnRecord } from "../records.ts";
import type { Sql } from "../storage.ts";
import { asNumber, frequent } from "./fragments.ts";
import { interruptedConversations, turnColumns } from "./turns.ts";

/** A place in the events of one attempt at a turn. */
export interface EventPlace {
  readonly conversationId: string;
  readonly turnId: string;
  readonly attempt: number;
  /** How many events the attempt has had. */
  readonly upTo: number;
}

/** The events that lead up to a place. */
export interface EventBatch extends EventPlace {
  /** The turn's last stored row at the time; 0 if it had none. */
  readonly afterSeq: number;
  readonly events: string;
  /** The stored events up to this one are no longer needed. Undefined if none has become so. */
  readonly obsoleteUpTo: number | undefined;
}

/** A followed turn, with one batch of its events if there is a new one. */
export interface FollowedRow extends TurnRecord, Pick<ConversationRecord, "turnExpiresAt" | "writtenAt"> {
  readonly conversationId: string;
  readonly upTo: number | null;
  readonly afterSeq: number | null;
  readonly events: string | null;
}

const text = (index: number): SQL => sql.raw(`(given.value ->> ${index})`);
const integer = (index: number): SQL => sql`cast(${text(index)} as integer)`;
const IS_GIVEN_TURN = sql`t.conversation_id = ${text(0)} and t.id = ${text(1)}`;

/** Writes the batches of any number of turns in one transaction. One whose attempt has ended is left out. */
export async function insertEventBatches(db: Sql, batches: readonly EventBatch[]): Promise<void> {
  const { dialect } = db;
  const contents = dialect.given(batches.map((batch) => [...fieldsOf(batch), batch.afterSeq, batch.events]));
  // The commit that ends a turn deletes its events. The lock keeps us from adding more behind its back.
  const current = dialect.locking(sql`
    select t.conversation_id, t.id, t.attempts, ${integer(3)}, ${integer(4)}, ${text(5)}
    from ${contents} cross join tidemark_turns as t
    where ${IS_GIVEN_TURN} and t.attempts = ${integer(2)} and t.status = 'running'`);
  const insert = frequent(sql`
    insert into tidemark_stream_events (conversation_id, turn_id, attempt, up_to, after_seq, events)
    ${current} on conflict do nothing`);

  const obsolete = batches.flatMap((batch) =>
    batch.obsoleteUpTo ? [[...fieldsOf(batch), batch.obsoleteUpTo]] : [],
  );
  const remove = (): SQL => sql`
    delete from tidemark_stream_events where (conversation_id, turn_id, attempt, up_to) in (
      select e.conversation_id, e.turn_id, e.attempt, e.up_to
      from ${dialect.given(obsolete)} cross join tidemark_stream_events as e
      where e.conversation_id = ${text(0)} and e.turn_id = ${text(1)} and e.attempt = ${integer(2)}
        and e.up_to <= ${integer(4)})`;
  await db.execute(obsolete.length > 0 ? [insert, remove()] : [insert], { repeatable: true });
}

/** Each of these turns as it is now, with its events after the place, in one statement. */
export function selectFollowed(db: Sql, places: readonly EventPlace[]): Promise<FollowedRow[]> {
  return db.select(
    frequent(sql`
    select ${turnColumns(db.dialect)}, t.conversation_id as "conversationId",
      ${asNumber(sql`c.turn_expires_at`)} as "turnExpiresAt", ${asNumber(sql`c.written_at`)} as "writtenAt",
      e.up_to as "upTo", e.after_seq as "afterSeq", e.events
    from ${db.dialect.given(places.map(fieldsOf))} cross join tidemark_turns as t
    left join tidemark_conversations as c on c.id = t.conversation_id
    left join tidemark_stream_events as e on e.conversation_id = t.conversation_id and e.turn_id = t.id
      and e.attempt = t.attempts and e.up_to > case when t.attempts = ${integer(2)} then ${integer(3)} else 0 end
    where ${IS_GIVEN_TURN} order by e.up_to`),
  );
}

/** Deletes what processes that died had streamed. */
export async function deleteAbandonedEvents(db: Sql): Promise<void> {
  const abandoned = sql`tidemark_stream_events where conversation_id in (${interruptedConversations(db.now())})`;
  // Usually there is nothing, and a read takes no lock.
  if ((await db.select(sql`select 1 from ${abandoned} limit 1`)).length === 0) return;
  await db.execute([sql`delete from ${abandoned}`], { repeatable: true });
}

function fieldsOf({ conversationId, turnId, attempt, upTo }: EventPlace): unknown[] {
  return [conversationId, turnId, attempt, upTo];
}

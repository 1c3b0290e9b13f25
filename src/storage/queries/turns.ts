import { sql, type SQL } from "drizzle-orm";
import { type TurnRecord, CLOCK_SLACK_MS } from "../records.ts";
import type { Sql, Dialect } from "../storage.ts";
import { allOf } from "./fragments.ts";

export interface TurnQuery {
  readonly id?: string | undefined;
  /** The ids of other turns, which are not included. */
  readonly after?: string | undefined;
  readonly before?: string | undefined;
  readonly order?: "asc" | "desc" | undefined;
  readonly limit?: number | undefined;
}

const PAGE_ROWS = 500;

export function selectTurns(db: Sql, conversationId: string, query: TurnQuery): Promise<TurnRecord[]> {
  const { dialect } = db;
  const { id, after, before, order = "asc", limit } = query;
  const where = allOf(
    sql`conversation_id = ${conversationId}`,
    id !== undefined && sql`id = ${id}`,
    after !== undefined && sql`id > ${after}`,
    before !== undefined && sql`id < ${before}`,
  );
  return db.select(sql`
    select ${turnColumns(dialect)}
    from tidemark_turns as t where ${where}
    order by id ${sql.raw(order)} ${limit === undefined ? undefined : sql`limit ${limit}`}`);
}

/** A `TurnRecord`, from `tidemark_turns as t`. @internal */
export function turnColumns(dialect: Dialect): SQL {
  return sql`t.id, t.status, t.input_seq as "inputSeq", t.last_seq as "lastSeq", t.start_seq as "startSeq",
    t.tip_seq as "tipSeq", t.attempts, t.error, t.key, t.fingerprint, t.options, t.replaced, t.position, t.account,
    t.user_id as "user",
    ${dialect.millis(sql`t.created_at`)} as "createdAt", ${dialect.millis(sql`t.finished_at`)} as "finishedAt"`;
}

/** The input of a turn that has not put it into the history yet. */
export async function selectInput(db: Sql, conversationId: string, id: string): Promise<string | null> {
  const [row] = await db.select<{ input: string | null }>(
    sql`select input from tidemark_turns where conversation_id = ${conversationId} and id = ${id}`,
  );
  return row?.input ?? null;
}

/** The ids of the conversations whose turn has lost its process. @internal */
export function interruptedConversations(now: number): SQL {
  // A cross join keeps SQLite from starting with the conversations, which have no index for this.
  return sql`select held.id from tidemark_turns as t cross join tidemark_conversations as held
    where t.finished_at is null and t.status in ('running', 'interrupted') and held.id = t.conversation_id
      and (held.turn_expires_at <= ${now} or held.written_at > ${now + CLOCK_SLACK_MS})`;
}

export async function selectTurn(
  db: Sql,
  conversationId: string,
  id: string,
): Promise<TurnRecord | undefined> {
  return (await selectTurns(db, conversationId, { id }))[0];
}

/** Every turn, oldest first, read a page at a time. */
export async function* scanTurns(db: Sql, conversationId: string): AsyncGenerator<TurnRecord> {
  for (let after: string | undefined; ;) {
    const page = await selectTurns(db, conversationId, { after, limit: PAGE_ROWS });
    yield* page;
    if (page.length < PAGE_ROWS) return;
    after = page.at(-1)!.id;
  }
}

/** The newest other turn that has this turn's key. */
export async function selectTurnWithSameKey(
  db: Sql,
  conversationId: string,
  { id, key }: TurnRecord,
): Promise<TurnRecord | undefined> {
  if (key === null) return undefined;
  const [other] = await db.select<TurnRecord>(sql`
    select ${turnColumns(db.dialect)} from tidemark_turns as t
    where conversation_id = ${conversationId} and key = ${key} and id <> ${id} order by id desc limit 1`);
  return other;
}

/** The newest turn that used an idempotency key, and the live or summarized row that carries it. */
export async function selectKeyUses(
  db: Sql,
  conversationId: string,
  key: string,
): Promise<{ turnId: string | null; seq: number | null }> {
  const hasKey = sql`conversation_id = ${conversationId} and key = ${key}`;
  const [uses] = await db.select<{ turnId: string | null; seq: number | null }>(sql`
    select (select max(id) from tidemark_turns where ${hasKey}) as "turnId", coalesce(
      (select seq from tidemark_messages where ${hasKey}),
      (select seq from tidemark_archive where ${hasKey} and reason = 'summarized' limit 1)) as seq`);
  return uses!;
}

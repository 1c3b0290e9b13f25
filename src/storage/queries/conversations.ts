import { setImmediate as nextTurn } from "node:timers/promises";
import { sql, type SQL } from "drizzle-orm";
import type { ConversationRecord } from "../records.ts";
import type { Dialect, Sql } from "../storage.ts";
import { allOf, asNumber, frequent } from "./fragments.ts";
import { interruptedConversations } from "./turns.ts";

/** Top-level metadata keys, and the values that they must have. `null` matches a missing key too. */
export type MetadataFilter = Readonly<Record<string, string | number | boolean | null>>;

export interface OwnerFilter {
  /** Only this account's. */
  account?: string | undefined;
  /** Only this user's. */
  user?: string | undefined;
}

export interface ConversationFilter extends OwnerFilter {
  readonly id?: string | undefined;
  readonly idPrefix?: string | undefined;
  readonly metadata?: MetadataFilter | undefined;
  /** Only those whose last compaction gave no summary. */
  readonly failing?: boolean | undefined;
  readonly minTokens?: number | undefined;
  readonly idleSince?: number | undefined;
  readonly dueBy?: number | undefined;
  readonly archivedBefore?: number | undefined;
  /** Only those whose turn is interrupted, as of this time. */
  readonly interruptedAt?: number | undefined;
  readonly writtenAfter?: number | undefined;
}

/** All but `updated` have an index. The last two hold only the conversations that they name. */
export type ConversationOrder = "id" | "newest" | "updated" | "due" | "unindexed";
export type ConversationCursor = Pick<ConversationRecord, "id" | "createdAt" | "updatedAt" | "dueAt">;

export interface ConversationPage {
  readonly order: ConversationOrder;
  readonly after?: ConversationCursor | undefined;
  readonly through?: ConversationCursor | undefined;
  readonly limit: number;
  readonly offset?: number;
}

const PAGE_ROWS = 200;
/** How many rows one statement may pass over, however few of them match. */
const WINDOW_ROWS = 5000;

export function selectConversations(
  db: Sql,
  filter: ConversationFilter,
  { order, after, through, limit, offset = 0 }: ConversationPage,
): Promise<ConversationRecord[]> {
  const { dialect } = db;
  const { columns, direction, valuesOf } = ORDERS[order];
  const [onward, upTo] = direction === "asc" ? [sql`>`, sql`<=`] : [sql`<`, sql`>=`];
  const key = sql.raw(`(${columns.join(", ")})`);
  const where = allOf(
    matching(dialect, filter),
    order === "due" && sql`due_at is not null`,
    order === "unindexed" && sql`unindexed = 1`,
    after && sql`${key} ${onward} (${valuesOf(after, dialect)})`,
    through && sql`${key} ${upTo} (${valuesOf(through, dialect)})`,
  );
  return db.select(sql`
    select id, versions as version, epoch, metadata, account, user_id as "user", settings_hash as "settingsHash", last_seq as "lastSeq",
      context_tokens as "contextTokens", ${asNumber(sql`context_bytes`)} as "contextBytes",
      ${asNumber(sql`due_at`)} as "dueAt", indexed_seq as "indexedSeq", unindexed, state, turn_id as "turnId",
      ${asNumber(sql`turn_expires_at`)} as "turnExpiresAt", ${asNumber(sql`backoff_until`)} as "backoffUntil",
      open_calls as "openCalls", ${asNumber(sql`written_at`)} as "writtenAt",
      ${dialect.millis(sql`created_at`)} as "createdAt", ${dialect.millis(sql`updated_at`)} as "updatedAt"
    from tidemark_conversations as c where ${where}
    order by ${sql.raw(columns.map((column) => `${column} ${direction}`).join(", "))} limit ${limit} offset ${offset}`);
}

/** Every match, in steps that each take a bounded time and leave the event loop free between them. */
export async function* scanConversations(
  db: Sql,
  filter: ConversationFilter,
  order: ConversationOrder,
  from?: ConversationCursor,
): AsyncGenerator<ConversationRecord> {
  for (let after = from; ; await nextTurn()) {
    const [through] = await selectConversations(
      db,
      { account: filter.account, user: filter.user },
      { order, after, limit: 1, offset: WINDOW_ROWS },
    );
    for (let isFull = true; isFull;) {
      const page = await selectConversations(db, filter, { order, after, through, limit: PAGE_ROWS });
      yield* page;
      after = page.at(-1) ?? after;
      isFull = page.length === PAGE_ROWS;
      if (isFull) await nextTurn();
    }
    if (!through || (order === "due" && through.dueAt! > (filter.dueBy ?? Infinity))) return;
    after = through;
  }
}

export async function selectConversation(db: Sql, id: string): Promise<ConversationRecord | undefined> {
  return (await selectConversations(db, { id }, { order: "id", limit: 1 }))[0];
}

export async function selectSettings(db: Sql, hash: string): Promise<string | undefined> {
  const [row] = await db.select<{ json: string }>(
    sql`select "json" from tidemark_settings where hash = ${hash}`,
  );
  return row?.json;
}

export function selectSettingsUsed(db: Sql, id: string): Promise<{ hash: string; json: string }[]> {
  return db.select(sql`
    select hash, "json" from tidemark_settings
    where hash in (select hash from tidemark_settings_uses where conversation_id = ${id}) order by "json"`);
}

export function selectStates(db: Sql, ids: readonly string[]): Promise<{ id: string; state: string }[]> {
  return db.select(
    frequent(sql`select id, state from tidemark_conversations where ${db.dialect.oneOf(sql`id`, ids)}`),
  );
}

/** Conditions on `tidemark_conversations as c`. @internal */
export function matching(dialect: Dialect, filter: ConversationFilter): SQL {
  const { id, idPrefix, metadata, failing, minTokens, idleSince, dueBy, archivedBefore } = filter;
  const { interruptedAt, writtenAfter } = filter;
  return allOf(
    id !== undefined && sql`c.id = ${id}`,
    idPrefix !== undefined && dialect.startsWith(sql`c.id`, idPrefix),
    metadata && hasMetadata(dialect, metadata),
    ownedBy(filter, "c."),
    failing &&
      sql`(select status from tidemark_compactions where conversation_id = c.id and status <> 'running'
        order by attempt desc limit 1) in ('failed', 'no_summary')`,
    minTokens !== undefined && sql`c.context_tokens >= ${minTokens}`,
    idleSince !== undefined && sql`c.updated_at <= ${dialect.time(idleSince)}`,
    dueBy !== undefined && sql`c.due_at <= ${dueBy}`,
    interruptedAt !== undefined && sql`c.id in (${interruptedConversations(interruptedAt)})`,
    writtenAfter !== undefined && sql`c.written_at > ${writtenAfter}`,
    archivedBefore !== undefined &&
      sql`exists (select 1 from tidemark_archive as a where a.conversation_id = c.id and a.created_at <= ${dialect.time(archivedBefore)})`,
  );
}

/** @internal */
export function ownedBy({ account, user }: OwnerFilter, prefix = ""): SQL {
  return allOf(
    account !== undefined && sql`${sql.raw(prefix)}account = ${account}`,
    user !== undefined && sql`${sql.raw(prefix)}user_id = ${user}`,
  );
}

function hasMetadata(dialect: Dialect, filter: MetadataFilter): SQL {
  const entries = Object.entries(filter);
  const values = Object.fromEntries(entries.filter(([, value]) => value !== null));
  return allOf(
    dialect.hasFields(sql`c.metadata`, JSON.stringify(values)),
    ...entries.map(([key, value]) => value === null && dialect.lacksField(sql`c.metadata`, key)),
  );
}

const ORDERS: Record<
  ConversationOrder,
  {
    columns: string[];
    direction: "asc" | "desc";
    valuesOf: (cursor: ConversationCursor, dialect: Dialect) => SQL;
  }
> = {
  id: { columns: ["id"], direction: "asc", valuesOf: ({ id }) => sql`${id}` },
  unindexed: { columns: ["id"], direction: "asc", valuesOf: ({ id }) => sql`${id}` },
  newest: {
    columns: ["created_at", "id"],
    direction: "desc",
    valuesOf: ({ createdAt, id }, dialect) => sql`${dialect.time(createdAt)}, ${id}`,
  },
  updated: {
    columns: ["updated_at", "id"],
    direction: "desc",
    valuesOf: ({ updatedAt, id }, dialect) => sql`${dialect.time(updatedAt)}, ${id}`,
  },
  due: { columns: ["due_at", "id"], direction: "asc", valuesOf: ({ dueAt, id }) => sql`${dueAt}, ${id}` },
};

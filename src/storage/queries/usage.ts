import { sql, type SQL } from "drizzle-orm";
import type { ConversationRecord, UsageRecord } from "../records.ts";
import type { Dialect, Sql } from "../storage.ts";
import { matching, type MetadataFilter, ownedBy, type OwnerFilter } from "./conversations.ts";
import { allOf, asNumber } from "./fragments.ts";

export const USAGE_GROUPS = ["day", "account", "user", "model", "kind"] as const;
export type UsageGroup = (typeof USAGE_GROUPS)[number];

export interface UsageQuery extends OwnerFilter {
  readonly by: readonly UsageGroup[];
  readonly conversationId?: string | undefined;
  readonly metadata?: MetadataFilter | undefined;
  readonly from?: number | undefined;
  readonly to?: number | undefined;
}

const DAY_MS = 86_400_000;

const SUMS = sql`
  ${asNumber(sql`coalesce(sum(input_tokens), 0)`)} as "inputTokens",
  ${asNumber(sql`coalesce(sum(output_tokens), 0)`)} as "outputTokens",
  ${asNumber(sql`coalesce(sum(cache_read_tokens), 0)`)} as "cacheReadTokens",
  ${asNumber(sql`coalesce(sum(cache_write_tokens), 0)`)} as "cacheWriteTokens"`;

export function selectUsageSums<Row>(
  db: Sql,
  { by, conversationId, account, user, metadata, from, to }: UsageQuery,
): Promise<Row[]> {
  const { dialect } = db;
  const groups = by.map(
    (name) =>
      sql`${name === "day" ? dialect.day(sql`created_at`) : sql.raw(name === "user" ? "user_id" : name)} as ${sql.identifier(name)}`,
  );
  const needsEachCall =
    by.includes("account") ||
    by.includes("user") ||
    (conversationId ?? account ?? user ?? metadata) !== undefined ||
    [from, to].some((time = 0) => time % DAY_MS !== 0);
  const [table, calls] = needsEachCall
    ? [sql`tidemark_usage`, sql`count(*)`]
    : [sql`tidemark_usage_totals`, sql`coalesce(sum(calls), 0)`];
  const positions = sql.raw(by.map((_, index) => index + 1).join(", "));
  const where = allOf(
    conversationId !== undefined && sql`conversation_id = ${conversationId}`,
    ownedBy({ account, user }),
    metadata &&
      sql`conversation_id in (select id from tidemark_conversations as c where ${matching(dialect, { metadata })})`,
    from !== undefined && sql`created_at >= ${dialect.time(from)}`,
    to !== undefined && sql`created_at < ${dialect.time(to)}`,
  );
  return db.select(sql`
    select ${sql.join([...groups, sql`${asNumber(calls)} as calls`, SUMS], sql`, `)} from ${table} where ${where}
    ${by.length > 0 ? sql`group by ${positions} order by ${positions}` : undefined}`);
}

/**
 * Records usage outside a commit. If its conversation has been deleted, the row is stored without an id,
 * and without a user, who may just have been erased.
 */
export async function insertDetachedUsage(
  db: Sql,
  conversation: Pick<ConversationRecord, "id" | "createdAt">,
  record: UsageRecord,
): Promise<void> {
  const { dialect } = db;
  const from = sql`from tidemark_conversations where id = ${conversation.id} and created_at = ${dialect.time(conversation.createdAt)}`;
  await db.execute([
    usageInsert(
      dialect,
      { id: sql`(select id ${from})`, user: sql`(select ${record.user} ${from})` },
      record,
    ),
  ]);
}

/** The conversation's id and its user are expressions, as either may have gone by the time that this runs. @internal */
export function usageInsert(
  dialect: Dialect,
  conversation: { id: SQL; user: SQL },
  record: UsageRecord,
): SQL {
  return sql`
    insert into tidemark_usage (conversation_id, account, user_id, kind, model, request_id,
      input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, usage, created_at)
    select ${conversation.id}, ${record.account}, ${conversation.user}, ${record.kind}, ${record.model}, ${record.requestId},
      ${record.inputTokens}, ${record.outputTokens}, ${record.cacheReadTokens}, ${record.cacheWriteTokens},
      ${record.usage}, ${dialect.time(record.createdAt)}`;
}

/** Takes the user off some of an owner's usage rows, and off all their open batch items. Returns how many of the first. */
export function removeUserFromUsage(db: Sql, owner: OwnerFilter, limit: number): Promise<number> {
  const hasUser = sql`${ownedBy(owner)} and user_id is not null`;
  return db.execute(
    [
      sql`update tidemark_batch_items set user_id = null where ${hasUser}`,
      sql`update tidemark_usage set user_id = null
        where id in (select id from tidemark_usage where ${hasUser} limit ${limit}) returning 1`,
    ],
    { repeatable: true },
  );
}

export async function* scanUsage(
  db: Sql,
  conversationId: string,
): AsyncGenerator<Omit<UsageRecord, `${string}Tokens`>> {
  const { dialect } = db;
  for (let after: SQL | undefined; ;) {
    const page = await db.select<UsageRecord & { id: string | number }>(sql`
      select id, account, user_id as "user", kind, model, request_id as "requestId", usage, ${dialect.millis(sql`created_at`)} as "createdAt"
      from tidemark_usage where ${allOf(sql`conversation_id = ${conversationId}`, after)} order by created_at, id limit 1000`);
    const last = page.at(-1);
    if (!last) return;
    yield* page;
    after = sql`(created_at, id) > (${dialect.time(last.createdAt)}, ${last.id})`;
  }
}

import { sql } from "drizzle-orm";
import type { CallKind, HeadRecord, UsageRecord } from "../records.ts";
import type { Sql } from "../storage.ts";
import { asNumber } from "./fragments.ts";

export interface UsageSums {
  calls: number;
  inputTokens: number;
  outputTokens: number;
  cacheReadTokens: number;
  cacheWriteTokens: number;
}

const SUMS = sql`
  ${asNumber(sql`count(*)`)} as calls,
  ${asNumber(sql`sum(input_tokens)`)} as "inputTokens",
  ${asNumber(sql`sum(output_tokens)`)} as "outputTokens",
  ${asNumber(sql`sum(cache_read_tokens)`)} as "cacheReadTokens",
  ${asNumber(sql`sum(cache_write_tokens)`)} as "cacheWriteTokens"`;

export function selectConversationUsage(db: Sql, id: string): Promise<(UsageSums & { kind: CallKind })[]> {
  return db.select(sql`select kind, ${SUMS} from tidemark_usage where conversation_id = ${id} group by kind`);
}

/** Records a call that no commit could. If its conversation has been deleted, the row goes without an id. */
export function insertLateUsage(
  db: Sql,
  head: Pick<HeadRecord, "id" | "createdAt">,
  record: UsageRecord,
): Promise<void> {
  const { dialect } = db;
  return db.execute([
    sql`insert into tidemark_usage (conversation_id, account, kind, model, request_id,
          input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, usage, created_at)
        values (
          (select id from tidemark_conversations where id = ${head.id} and created_at = ${dialect.time(head.createdAt)}),
          ${record.account}, ${record.kind}, ${record.model}, ${record.requestId},
          ${record.inputTokens}, ${record.outputTokens}, ${record.cacheReadTokens}, ${record.cacheWriteTokens},
          ${record.usage}, ${dialect.time(record.createdAt)})`,
  ]);
}

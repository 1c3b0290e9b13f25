import { sql, type SQL } from "drizzle-orm";
import { CLOCK_SLACK_MS } from "../records.ts";

// The views are the SQL contract. Each dialect says how it reads JSON and times, and the rest is shared.

export interface ViewExpressions {
  /** The stored `content`, made safe for the database's JSON functions. */
  readonly content: SQL;
  /** The text blocks of `content`, joined by line breaks. */
  readonly text: SQL;
  readonly json: (column: SQL) => SQL;
  readonly time: (column: SQL) => SQL;
  readonly day: SQL;
  /** The text at a path in a JSON column; null if there is none. */
  readonly field: (column: SQL, ...path: (string | number)[]) => SQL;
  readonly atTokens: SQL;
  /** The present, and a time to show, from milliseconds since the epoch. */
  readonly nowMillis: SQL;
  readonly fromMillis: (millis: SQL) => SQL;
}

// A new column goes last: only then can PostgreSQL replace a view without dropping what depends on it.

export function transcriptView({ content, text, json, time, field }: ViewExpressions): SQL {
  // Seq 0 is the summary, and a row with the `restates` flag is a repeated copy.
  const from = (table: string, state: string, compactionId: string): SQL => sql`
  select conversation_id, seq, role, ${sql.raw(state)} as state, ${text} as text, ${content} as content,
    ${json(sql`metadata`)} as metadata, ${sql.raw(compactionId)} as compaction_id, ${time(sql`created_at`)} as created_at,
    turn_id, ${field(sql`reply`, "envelope", "stop_reason")} as stop_reason, ${field(sql`reply`, "envelope", "model")} as model
  from ${sql.raw(table)} where seq > 0 and ${field(sql`marks`, "restates")} is null`;
  return sql`${from("tidemark_archive", "reason", "compaction_id")}
  union all${from("tidemark_messages", "'live'", "null")}
`;
}

export function statusView({ json, time, field, atTokens, nowMillis, fromMillis }: ViewExpressions): SQL {
  const newest = (column: SQL, where = ""): SQL =>
    sql`(select ${column} from tidemark_compactions where conversation_id = c.id${sql.raw(where)} order by attempt desc limit 1)`;
  const applied = " and status = 'applied'";
  return sql`
  select c.id, c.account, ${json(sql`c.metadata`)} as metadata, ${field(sql`s."json"`, "params", "model")} as model,
    c.context_tokens, ${atTokens} as at_tokens, c.due_at is not null as due,
    coalesce(${newest(sql`watermark`, applied)}, 0) as watermark,
    ${newest(sql`status`)} as last_compaction_status,
    ${time(sql`c.created_at`)} as created_at, ${time(sql`c.updated_at`)} as updated_at,
    c.turn_id,
    case when c.turn_expires_at > ${nowMillis} and c.written_at <= ${nowMillis} + ${sql.raw(String(CLOCK_SLACK_MS))} then 'running' when c.turn_id is not null then 'interrupted' end as turn_status,
    case when c.backoff_until > ${nowMillis} then ${fromMillis(sql`c.backoff_until`)} end as backoff_until,
    ${newest(field(sql`block`, "content", 0, "content"), applied)} as summary,
    c.user_id
  from tidemark_conversations as c left join tidemark_settings as s on s.hash = c.settings_hash
`;
}

export function usageByDayView({ day }: ViewExpressions): SQL {
  return sql`
  select ${day} as day, account, model, kind, count(*) as calls,
    sum(input_tokens) as input_tokens, sum(output_tokens) as output_tokens,
    sum(cache_read_tokens) as cache_read_tokens, sum(cache_write_tokens) as cache_write_tokens
  from tidemark_usage group by 1, 2, 3, 4
`;
}

import { sql, type SQL } from "drizzle-orm";

// The views are the SQL contract. Each dialect says how it reads JSON and times, and the rest is shared.

export interface ViewExpressions {
  /** The stored `content`, made safe for the database's JSON functions. */
  readonly content: SQL;
  /** The text blocks of `content`, joined by line breaks. */
  readonly text: SQL;
  readonly json: (column: SQL) => SQL;
  readonly time: (column: SQL) => SQL;
  readonly day: SQL;
  /** A value inside the JSON of a conversation's settings. */
  readonly model: SQL;
  readonly atTokens: SQL;
}

export function transcriptView({ content, text, json, time }: ViewExpressions): SQL {
  const from = (table: string, state: string, compactionId: string): SQL => sql`
  select conversation_id, seq, role, ${sql.raw(state)} as state, ${text} as text, ${content} as content,
    ${json(sql`metadata`)} as metadata, ${sql.raw(compactionId)} as compaction_id, ${time(sql`created_at`)} as created_at
  from ${sql.raw(table)}`;
  return sql`${from("tidemark_archive", "reason", "compaction_id")}
  union all${from("tidemark_messages", "'live'", "null")}
  where seq > 0 and coalesce(marks, '') not like '%"restates":%'
`;
}

export function statusView({ json, time, model, atTokens }: ViewExpressions): SQL {
  const newest = (column: string, where: string): SQL =>
    sql.raw(
      `(select ${column} from tidemark_compactions where conversation_id = c.id${where} order by attempt desc limit 1)`,
    );
  return sql`
  select c.id, c.account, ${json(sql`c.metadata`)} as metadata, ${model} as model,
    c.context_tokens, ${atTokens} as at_tokens, c.due_at is not null as due,
    coalesce(${newest("watermark", " and status = 'applied'")}, 0) as watermark,
    ${newest("status", "")} as last_compaction_status,
    ${time(sql`c.created_at`)} as created_at, ${time(sql`c.updated_at`)} as updated_at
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

import { sql, type SQL } from "drizzle-orm";
import { integer, sqliteView, text } from "drizzle-orm/sqlite-core";
import { statusView, transcriptView, usageByDayView, type ViewExpressions } from "../queries/views.ts";

/**
 * A NUL would cut the text short, and half an emoji would not be UTF-8. The first becomes U+FFFD, and the
 * second a private-use character, as we escape a surrogate only when it is unpaired.
 */
function safeJson(column: SQL): SQL {
  return sql`replace(replace(replace(${column}, ${sql.raw(String.raw`'\\', '\u005c'), '\u0000', '\ufffd'), '\ud', '\ue'`)})`;
}

const content = safeJson(sql`content`);
const time = (millis: SQL): SQL => sql`strftime('%Y-%m-%d %H:%M:%f', ${millis} / 1000.0, 'unixepoch')`;

const EXPRESSIONS: ViewExpressions = {
  content,
  text: sql`case json_type(content) when 'text' then json_extract(${content}, '$') else (
      select group_concat(json_extract(block.value, '$.text'), char(10)) from json_each(${content}) as block
      where json_extract(block.value, '$.type') = 'text') end`,
  json: safeJson,
  time,
  day: sql`date(created_at / 1000, 'unixepoch')`,
  field(column, ...path) {
    const steps = path.map((step) => (typeof step === "number" ? `[${step}]` : `.${step}`));
    return sql`json_extract(${safeJson(column)}, ${sql.raw(`'$${steps.join("")}'`)})`;
  },
  nowMillis: sql`(julianday('now') - julianday('1970-01-01')) * 86400000`,
  fromMillis: time,
  atTokens: sql`json_extract(s."json", '$.policy.atTokens')`,
};

export const transcript = sqliteView("tidemark_transcript", {
  conversationId: text("conversation_id").notNull(),
  seq: integer("seq").notNull(),
  role: text("role").notNull(),
  state: text("state").notNull(),
  text: text("text"),
  content: text("content", { mode: "json" }),
  metadata: text("metadata", { mode: "json" }),
  compactionId: text("compaction_id"),
  createdAt: text("created_at").notNull(),
  turnId: text("turn_id"),
  stopReason: text("stop_reason"),
  model: text("model"),
}).as(transcriptView(EXPRESSIONS));

export const status = sqliteView("tidemark_status", {
  id: text("id").notNull(),
  account: text("account"),
  metadata: text("metadata", { mode: "json" }),
  model: text("model"),
  contextTokens: integer("context_tokens").notNull(),
  atTokens: integer("at_tokens"),
  due: integer("due", { mode: "boolean" }).notNull(),
  watermark: integer("watermark").notNull(),
  lastCompactionStatus: text("last_compaction_status"),
  createdAt: text("created_at").notNull(),
  updatedAt: text("updated_at").notNull(),
  turnId: text("turn_id"),
  turnStatus: text("turn_status"),
  backoffUntil: text("backoff_until"),
  summary: text("summary"),
  user: text("user_id"),
}).as(statusView(EXPRESSIONS));

export const usageByDay = sqliteView("tidemark_usage_by_day", {
  day: text("day").notNull(),
  account: text("account"),
  model: text("model").notNull(),
  kind: text("kind").notNull(),
  calls: integer("calls").notNull(),
  inputTokens: integer("input_tokens").notNull(),
  outputTokens: integer("output_tokens").notNull(),
  cacheReadTokens: integer("cache_read_tokens").notNull(),
  cacheWriteTokens: integer("cache_write_tokens").notNull(),
}).as(usageByDayView(EXPRESSIONS));

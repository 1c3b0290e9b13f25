import { sql } from "drizzle-orm";
import { bigint, boolean, date, integer, jsonb, pgView, text, timestamp } from "drizzle-orm/pg-core";
import { statusView, transcriptView, usageByDayView, type ViewExpressions } from "../queries/views.ts";
import { safeJsonb } from "./dialect.ts";

const content = safeJsonb(sql`content`);
const settings = safeJsonb(sql`s."json"`);
const count = (name: string) => bigint(name, { mode: "number" });
const time = (name: string) => timestamp(name, { withTimezone: true }).notNull();

const EXPRESSIONS: ViewExpressions = {
  content,
  text: sql`case when left(content, 1) = '"' then ${content} #>> '{}' else (
      select string_agg(block ->> 'text', chr(10) order by place)
      from jsonb_array_elements(${content}) with ordinality as blocks (block, place)
      where block ->> 'type' = 'text') end`,
  json: safeJsonb,
  time: (column) => column,
  day: sql`(created_at at time zone 'UTC')::date`,
  field: (column, ...path) => sql`${safeJsonb(column)} #>> ${sql.raw(`'{${path.join()}}'`)}`,
  nowMillis: sql`date_part('epoch', statement_timestamp()) * 1000`,
  fromMillis: (millis) => sql`to_timestamp(${millis} / 1000.0)`,
  atTokens: sql`(${settings} #>> '{policy,atTokens}')::bigint`,
};

export const transcript = pgView("tidemark_transcript", {
  conversationId: text("conversation_id").notNull(),
  seq: integer("seq").notNull(),
  role: text("role").notNull(),
  state: text("state").notNull(),
  text: text("text"),
  content: jsonb("content"),
  metadata: jsonb("metadata"),
  compactionId: text("compaction_id"),
  createdAt: time("created_at"),
  turnId: text("turn_id"),
  stopReason: text("stop_reason"),
  model: text("model"),
}).as(transcriptView(EXPRESSIONS));

export const status = pgView("tidemark_status", {
  id: text("id").notNull(),
  account: text("account"),
  metadata: jsonb("metadata"),
  model: text("model"),
  contextTokens: integer("context_tokens").notNull(),
  atTokens: count("at_tokens"),
  due: boolean("due").notNull(),
  watermark: integer("watermark").notNull(),
  lastCompactionStatus: text("last_compaction_status"),
  createdAt: time("created_at"),
  updatedAt: time("updated_at"),
  turnId: text("turn_id"),
  turnStatus: text("turn_status"),
  backoffUntil: timestamp("backoff_until", { withTimezone: true }),
  summary: text("summary"),
  user: text("user_id"),
}).as(statusView(EXPRESSIONS));

export const usageByDay = pgView("tidemark_usage_by_day", {
  day: date("day").notNull(),
  account: text("account"),
  model: text("model").notNull(),
  kind: text("kind").notNull(),
  calls: count("calls").notNull(),
  inputTokens: count("input_tokens").notNull(),
  outputTokens: count("output_tokens").notNull(),
  cacheReadTokens: count("cache_read_tokens").notNull(),
  cacheWriteTokens: count("cache_write_tokens").notNull(),
}).as(usageByDayView(EXPRESSIONS));

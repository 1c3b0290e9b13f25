import { sql } from "drizzle-orm";
import { check, index, integer, primaryKey, sqliteTable, text, uniqueIndex } from "drizzle-orm/sqlite-core";
import { constants } from "../queries/fragments.ts";
import {
  ARCHIVE_REASONS,
  COMPACTION_STATUSES,
  ROLES,
  TURN_STATUSES,
  type CallKind,
  type CompactionTrigger,
} from "../records.ts";

export { status, transcript, usageByDay } from "./views.ts";

// Times are milliseconds since the epoch. `../records.ts` says what each column holds.

export const conversations = sqliteTable(
  "tidemark_conversations",
  {
    id: text("id").primaryKey(),
    metadata: text("metadata"),
    account: text("account"),
    user: text("user_id"),
    contextTokens: integer("context_tokens").notNull(),
    createdAt: integer("created_at").notNull(),
    updatedAt: integer("updated_at").notNull(),
    contextBytes: integer("context_bytes").notNull(),
    lastSeq: integer("last_seq").notNull(),
    settingsHash: text("settings_hash"),
    dueAt: integer("due_at"),
    indexedSeq: integer("indexed_seq").notNull(),
    unindexed: integer("unindexed").notNull(),
    version: text("versions").notNull(),
    epoch: text("epoch").notNull(),
    state: text("state").notNull(),
    turnId: text("turn_id"),
    turnExpiresAt: integer("turn_expires_at"),
    backoffUntil: integer("backoff_until"),
    openCalls: integer("open_calls"),
    writtenAt: integer("written_at"),
  },
  (table) => [
    index("tidemark_conversations_created").on(table.createdAt, table.id),
    // None is on `updated_at`, which every append would have to rewrite. An owner's few rows are sorted instead.
    index("tidemark_conversations_account")
      .on(table.account, table.id)
      .where(sql`account is not null`),
    index("tidemark_conversations_user")
      .on(table.user, table.account, table.id)
      .where(sql`user_id is not null`),
    index("tidemark_conversations_unindexed")
      .on(table.id)
      .where(sql`unindexed = 1`),
    index("tidemark_conversations_due")
      .on(table.dueAt, table.id)
      .where(sql`due_at is not null`),
  ],
);

const messageColumns = () => ({
  conversationId: text("conversation_id").notNull(),
  seq: integer("seq").notNull(),
  role: text("role", { enum: ROLES }).notNull(),
  content: text("content"),
  extra: text("extra"),
  metadata: text("metadata"),
  createdAt: integer("created_at").notNull(),
  flags: text("marks"),
  reply: text("reply"),
  key: text("key"),
  turnId: text("turn_id"),
  messageId: text("message_id"),
});

export const messages = sqliteTable("tidemark_messages", messageColumns(), (table) => [
  primaryKey({ columns: [table.conversationId, table.seq] }),
  index("tidemark_messages_message_id")
    .on(table.conversationId, table.messageId, table.seq)
    .where(sql`message_id is not null`),
  uniqueIndex("tidemark_messages_key")
    .on(table.conversationId, table.key)
    .where(sql`key is not null`),
]);

export const archive = sqliteTable(
  "tidemark_archive",
  {
    ...messageColumns(),
    reason: text("reason", { enum: ARCHIVE_REASONS }).notNull(),
    compactionId: text("compaction_id"),
    leftAtSeq: integer("left_at_seq").notNull(),
  },
  (table) => [
    primaryKey({ columns: [table.conversationId, table.seq] }),
    index("tidemark_archive_message_id")
      .on(table.conversationId, table.messageId, table.seq)
      .where(sql`message_id is not null`),
    index("tidemark_archive_key")
      .on(table.conversationId, table.key)
      .where(sql`key is not null`),
    check("tidemark_archive_reason", sql`reason in (${constants(ARCHIVE_REASONS)})`),
  ],
);

export const turns = sqliteTable(
  "tidemark_turns",
  {
    id: text("id").notNull(),
    conversationId: text("conversation_id").notNull(),
    status: text("status", { enum: TURN_STATUSES }).notNull(),
    inputSeq: integer("input_seq"),
    lastSeq: integer("last_seq"),
    attempts: integer("attempts").notNull(),
    error: text("error"),
    createdAt: integer("created_at").notNull(),
    finishedAt: integer("finished_at"),
    startSeq: integer("start_seq").notNull(),
    tipSeq: integer("tip_seq"),
    key: text("key"),
    fingerprint: text("fingerprint"),
    options: text("options"),
    replaced: text("replaced"),
    position: integer("position"),
    account: text("account"),
    user: text("user_id"),
    input: text("input"),
    enqueueKey: text("enqueue_key"),
  },
  (table) => [
    primaryKey({ columns: [table.conversationId, table.id] }),
    index("tidemark_turns_key")
      .on(table.conversationId, table.key, table.id)
      .where(sql`key is not null`),
    index("tidemark_turns_unfinished")
      .on(table.status, table.id)
      .where(sql`finished_at is null`),
    index("tidemark_turns_queue")
      .on(table.conversationId, table.position, table.id)
      .where(sql`status = 'queued'`),
    // `enqueue` takes no lock, so only this keeps two calls with one key from both inserting.
    uniqueIndex("tidemark_turns_queued_key")
      .on(table.conversationId, table.enqueueKey)
      .where(sql`enqueue_key is not null and status <> 'failed'`),
    check("tidemark_turns_status", sql`status in (${constants(TURN_STATUSES)})`),
  ],
);

/** What a running turn has streamed and not yet stored as a message. Written only while someone follows it. */
export const streamEvents = sqliteTable(
  "tidemark_stream_events",
  {
    conversationId: text("conversation_id").notNull(),
    turnId: text("turn_id").notNull(),
    attempt: integer("attempt").notNull(),
    upTo: integer("up_to").notNull(),
    afterSeq: integer("after_seq").notNull(),
    events: text("events").notNull(),
  },
  (table) => [primaryKey({ columns: [table.conversationId, table.turnId, table.attempt, table.upTo] })],
);

export const compactions = sqliteTable(
  "tidemark_compactions",
  {
    id: text("id").primaryKey(),
    conversationId: text("conversation_id").notNull(),
    attempt: integer("attempt").notNull(),
    watermark: integer("watermark").notNull(),
    previousId: text("previous_id"),
    status: text("status", { enum: COMPACTION_STATUSES }).notNull(),
    trigger: text("trigger").$type<CompactionTrigger>().notNull(),
    error: text("error"),
    tokensBefore: integer("tokens_before").notNull(),
    tokensAfter: integer("tokens_after"),
    createdAt: integer("created_at").notNull(),
    finishedAt: integer("finished_at"),
    swappedAtSeq: integer("swapped_at_seq"),
    undoneAtSeq: integer("undone_at_seq"),
    droppedMedia: text("dropped_media"),
    block: text("block"),
    coverage: text("coverage"),
  },
  (table) => [
    uniqueIndex("tidemark_compactions_attempt").on(table.conversationId, table.attempt),
    uniqueIndex("tidemark_compactions_running")
      .on(table.conversationId)
      .where(sql`status = 'running'`),
    check("tidemark_compactions_status", sql`status in (${constants(COMPACTION_STATUSES)})`),
  ],
);

const tokenColumns = () => ({
  inputTokens: integer("input_tokens").notNull(),
  outputTokens: integer("output_tokens").notNull(),
  cacheReadTokens: integer("cache_read_tokens").notNull(),
  cacheWriteTokens: integer("cache_write_tokens").notNull(),
});

export const usage = sqliteTable(
  "tidemark_usage",
  {
    id: integer("id").primaryKey(),
    conversationId: text("conversation_id"),
    account: text("account"),
    user: text("user_id"),
    kind: text("kind").$type<CallKind>().notNull(),
    model: text("model").notNull(),
    requestId: text("request_id"),
    ...tokenColumns(),
    createdAt: integer("created_at").notNull(),
    usage: text("usage").notNull(),
  },
  (table) => [
    index("tidemark_usage_conversation").on(table.conversationId, table.createdAt),
    index("tidemark_usage_created").on(table.createdAt),
    index("tidemark_usage_account")
      .on(table.account, table.createdAt)
      .where(sql`account is not null`),
    index("tidemark_usage_user")
      .on(table.user, table.account, table.createdAt)
      .where(sql`user_id is not null`),
  ],
);

/** Sums for each UTC day, which a trigger keeps, so that a report need not read every call. */
export const usageTotals = sqliteTable(
  "tidemark_usage_totals",
  {
    createdAt: integer("created_at").notNull(),
    model: text("model").notNull(),
    kind: text("kind").$type<CallKind>().notNull(),
    calls: integer("calls").notNull(),
    ...tokenColumns(),
  },
  (table) => [primaryKey({ columns: [table.createdAt, table.model, table.kind] })],
);

/** Equal settings are stored once, however many conversations have them. */
export const settings = sqliteTable("tidemark_settings", {
  hash: text("hash").primaryKey(),
  json: text("json").notNull(),
});

/** Every settings row that a conversation has ever had. */
export const settingsUses = sqliteTable(
  "tidemark_settings_uses",
  { conversationId: text("conversation_id").notNull(), hash: text("hash").notNull() },
  (table) => [
    primaryKey({ columns: [table.conversationId, table.hash] }),
    index("tidemark_settings_uses_hash").on(table.hash),
  ],
);

/** Summaries that wait in a Message Batch. */
export const batchItems = sqliteTable(
  "tidemark_batch_items",
  {
    compactionId: text("compaction_id").primaryKey(),
    conversationId: text("conversation_id"),
    account: text("account"),
    user: text("user_id"),
    batchId: text("batch_id").notNull(),
    workspaceId: text("workspace_id"),
    createdAt: integer("created_at").notNull(),
  },
  (table) => [
    index("tidemark_batch_items_batch").on(table.batchId),
    index("tidemark_batch_items_conversation").on(table.conversationId),
  ],
);

/** The indexed rows. Their terms are in the FTS5 table `tidemark_search_terms`, under the same id. */
export const search = sqliteTable(
  "tidemark_search",
  {
    id: integer("id").primaryKey(),
    conversationId: text("conversation_id").notNull(),
    seq: integer("seq").notNull(),
  },
  (table) => [uniqueIndex("tidemark_search_row").on(table.conversationId, table.seq)],
);

import { sql } from "drizzle-orm";
import {
  bigint,
  check,
  customType,
  index,
  integer,
  pgTable,
  primaryKey,
  text,
  timestamp,
  uniqueIndex,
  uuid,
} from "drizzle-orm/pg-core";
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

// JSON is text: `jsonb` reorders keys, which misses the prompt cache, and refuses a NUL.
// There are no sequences: the host's `drizzle-kit push` would try to drop them, whatever its table filter.
// `../records.ts` says what each column holds.

const large = (name: string) => bigint(name, { mode: "number" });
const time = (name: string) => timestamp(name, { withTimezone: true, precision: 3 });

export const conversations = pgTable(
  "tidemark_conversations",
  {
    id: text("id").primaryKey(),
    metadata: text("metadata"),
    account: text("account"),
    user: text("user_id"),
    contextTokens: integer("context_tokens").notNull(),
    createdAt: time("created_at").notNull(),
    updatedAt: time("updated_at").notNull(),
    contextBytes: large("context_bytes").notNull(),
    lastSeq: integer("last_seq").notNull(),
    settingsHash: text("settings_hash"),
    dueAt: large("due_at"),
    indexedSeq: integer("indexed_seq").notNull(),
    unindexed: integer("unindexed").notNull(),
    version: text("versions").notNull(),
    epoch: text("epoch").notNull(),
    state: text("state").notNull(),
    turnId: text("turn_id"),
    turnExpiresAt: large("turn_expires_at"),
    backoffUntil: large("backoff_until"),
    openCalls: integer("open_calls"),
    writtenAt: large("written_at"),
  },
  (table) => [
    index("tidemark_conversations_prefix").on(table.id.op("text_pattern_ops")),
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
  createdAt: time("created_at").notNull(),
  flags: text("marks"),
  reply: text("reply"),
  key: text("key"),
  turnId: text("turn_id"),
  messageId: text("message_id"),
});

export const messages = pgTable("tidemark_messages", messageColumns(), (table) => [
  primaryKey({ name: "tidemark_messages_pkey", columns: [table.conversationId, table.seq] }),
  index("tidemark_messages_message_id")
    .on(table.conversationId, table.messageId, table.seq)
    .where(sql`message_id is not null`),
  uniqueIndex("tidemark_messages_key")
    .on(table.conversationId, table.key)
    .where(sql`key is not null`),
]);

export const archive = pgTable(
  "tidemark_archive",
  {
    ...messageColumns(),
    reason: text("reason", { enum: ARCHIVE_REASONS }).notNull(),
    compactionId: text("compaction_id"),
    leftAtSeq: integer("left_at_seq").notNull(),
  },
  (table) => [
    primaryKey({ name: "tidemark_archive_pkey", columns: [table.conversationId, table.seq] }),
    index("tidemark_archive_message_id")
      .on(table.conversationId, table.messageId, table.seq)
      .where(sql`message_id is not null`),
    index("tidemark_archive_key")
      .on(table.conversationId, table.key)
      .where(sql`key is not null`),
    check("tidemark_archive_reason", sql`reason in (${constants(ARCHIVE_REASONS)})`),
  ],
);

export const turns = pgTable(
  "tidemark_turns",
  {
    id: text("id").notNull(),
    conversationId: text("conversation_id").notNull(),
    status: text("status", { enum: TURN_STATUSES }).notNull(),
    inputSeq: integer("input_seq"),
    lastSeq: integer("last_seq"),
    attempts: integer("attempts").notNull(),
    error: text("error"),
    createdAt: time("created_at").notNull(),
    finishedAt: time("finished_at"),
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
    primaryKey({ name: "tidemark_turns_pkey", columns: [table.conversationId, table.id] }),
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
export const streamEvents = pgTable(
  "tidemark_stream_events",
  {
    conversationId: text("conversation_id").notNull(),
    turnId: text("turn_id").notNull(),
    attempt: integer("attempt").notNull(),
    upTo: integer("up_to").notNull(),
    afterSeq: integer("after_seq").notNull(),
    events: text("events").notNull(),
  },
  (table) => [
    primaryKey({
      name: "tidemark_stream_events_pkey",
      columns: [table.conversationId, table.turnId, table.attempt, table.upTo],
    }),
  ],
);

export const compactions = pgTable(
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
    createdAt: time("created_at").notNull(),
    finishedAt: time("finished_at"),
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

export const usage = pgTable(
  "tidemark_usage",
  {
    id: uuid("id").primaryKey().defaultRandom(),
    conversationId: text("conversation_id"),
    account: text("account"),
    user: text("user_id"),
    kind: text("kind").$type<CallKind>().notNull(),
    model: text("model").notNull(),
    requestId: text("request_id"),
    inputTokens: integer("input_tokens").notNull(),
    outputTokens: integer("output_tokens").notNull(),
    cacheReadTokens: integer("cache_read_tokens").notNull(),
    cacheWriteTokens: integer("cache_write_tokens").notNull(),
    createdAt: time("created_at").notNull(),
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
export const usageTotals = pgTable(
  "tidemark_usage_totals",
  {
    createdAt: time("created_at").notNull(),
    model: text("model").notNull(),
    kind: text("kind").$type<CallKind>().notNull(),
    /** Spreads a day's sums over several rows. With only one, every commit would wait for the one before it. */
    shard: integer("shard").notNull(),
    calls: large("calls").notNull(),
    inputTokens: large("input_tokens").notNull(),
    outputTokens: large("output_tokens").notNull(),
    cacheReadTokens: large("cache_read_tokens").notNull(),
    cacheWriteTokens: large("cache_write_tokens").notNull(),
  },
  (table) => [
    primaryKey({
      name: "tidemark_usage_totals_pkey",
      columns: [table.createdAt, table.model, table.kind, table.shard],
    }),
  ],
);

/** Equal settings are stored once, however many conversations have them. */
export const settings = pgTable("tidemark_settings", {
  hash: text("hash").primaryKey(),
  json: text("json").notNull(),
});

/** Every settings row that a conversation has ever had. */
export const settingsUses = pgTable(
  "tidemark_settings_uses",
  {
    conversationId: text("conversation_id").notNull(),
    // This foreign key locks the settings row when it gains a use, so a concurrent delete cannot take it for
    // unused.
    hash: text("hash")
      .notNull()
      .references(() => settings.hash, { onDelete: "cascade" }),
  },
  (table) => [
    primaryKey({ name: "tidemark_settings_uses_pkey", columns: [table.conversationId, table.hash] }),
    index("tidemark_settings_uses_hash").on(table.hash),
  ],
);

/** Summaries that wait in a Message Batch. */
export const batchItems = pgTable(
  "tidemark_batch_items",
  {
    compactionId: text("compaction_id").primaryKey(),
    conversationId: text("conversation_id"),
    account: text("account"),
    user: text("user_id"),
    batchId: text("batch_id").notNull(),
    workspaceId: text("workspace_id"),
    createdAt: time("created_at").notNull(),
  },
  (table) => [
    index("tidemark_batch_items_batch").on(table.batchId),
    index("tidemark_batch_items_conversation").on(table.conversationId),
  ],
);

const tsvector = customType<{ data: string }>({ dataType: () => "tsvector" });

export const search = pgTable(
  "tidemark_search",
  {
    /** Grows with each row that is indexed. */
    position: large("position").notNull(),
    conversationId: text("conversation_id").notNull(),
    seq: integer("seq").notNull(),
    terms: tsvector("terms").notNull(),
  },
  (table) => [
    primaryKey({ name: "tidemark_search_pkey", columns: [table.conversationId, table.seq] }),
    index("tidemark_search_position").on(table.position),
    index("tidemark_search_terms").using("gin", table.terms),
  ],
);

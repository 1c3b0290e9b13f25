CREATE TABLE "tidemark_archive" (
	"conversation_id" text NOT NULL,
	"seq" integer NOT NULL,
	"role" text NOT NULL,
	"content" text,
	"extra" text,
	"metadata" text,
	"created_at" timestamp (3) with time zone NOT NULL,
	"marks" text,
	"reply" text,
	"key" text,
	"reason" text NOT NULL,
	"compaction_id" text,
	"left_at_seq" integer NOT NULL,
	CONSTRAINT "tidemark_archive_pkey" PRIMARY KEY("conversation_id","seq"),
	CONSTRAINT "tidemark_archive_reason" CHECK (reason in ('summarized', 'rewound', 'failed'))
);
--> statement-breakpoint
CREATE TABLE "tidemark_batch_items" (
	"compaction_id" text PRIMARY KEY NOT NULL,
	"conversation_id" text,
	"account" text,
	"batch_id" text NOT NULL,
	"workspace_id" text,
	"created_at" timestamp (3) with time zone NOT NULL
);
--> statement-breakpoint
CREATE TABLE "tidemark_compactions" (
	"id" text PRIMARY KEY NOT NULL,
	"conversation_id" text NOT NULL,
	"attempt" integer NOT NULL,
	"watermark" integer NOT NULL,
	"previous_id" text,
	"status" text NOT NULL,
	"trigger" text NOT NULL,
	"error" text,
	"tokens_before" integer NOT NULL,
	"tokens_after" integer,
	"created_at" timestamp (3) with time zone NOT NULL,
	"finished_at" timestamp (3) with time zone,
	"swapped_at_seq" integer,
	"undone_at_seq" integer,
	"dropped_media" text,
	"block" text,
	"coverage" text,
	CONSTRAINT "tidemark_compactions_status" CHECK (status in ('running', 'applied', 'no_summary', 'failed', 'stale', 'undone'))
);
--> statement-breakpoint
CREATE TABLE "tidemark_conversations" (
	"id" text PRIMARY KEY NOT NULL,
	"metadata" text,
	"account" text,
	"context_tokens" integer NOT NULL,
	"created_at" timestamp (3) with time zone NOT NULL,
	"updated_at" timestamp (3) with time zone NOT NULL,
	"context_bytes" bigint NOT NULL,
	"last_seq" integer NOT NULL,
	"settings_hash" text,
	"due_at" bigint,
	"indexed_seq" integer NOT NULL,
	"unindexed" integer NOT NULL,
	"version" text NOT NULL,
	"epoch" text NOT NULL,
	"state" text NOT NULL,
	"trail" text NOT NULL
);
--> statement-breakpoint
CREATE TABLE "tidemark_messages" (
	"conversation_id" text NOT NULL,
	"seq" integer NOT NULL,
	"role" text NOT NULL,
	"content" text,
	"extra" text,
	"metadata" text,
	"created_at" timestamp (3) with time zone NOT NULL,
	"marks" text,
	"reply" text,
	"key" text,
	CONSTRAINT "tidemark_messages_pkey" PRIMARY KEY("conversation_id","seq")
);
--> statement-breakpoint
CREATE TABLE "tidemark_search" (
	"position" bigint NOT NULL,
	"conversation_id" text NOT NULL,
	"seq" integer NOT NULL,
	"terms" "tsvector" NOT NULL,
	CONSTRAINT "tidemark_search_pkey" PRIMARY KEY("conversation_id","seq")
);
--> statement-breakpoint
CREATE TABLE "tidemark_settings" (
	"hash" text PRIMARY KEY NOT NULL,
	"json" text NOT NULL
);
--> statement-breakpoint
CREATE TABLE "tidemark_settings_uses" (
	"conversation_id" text NOT NULL,
	"hash" text NOT NULL,
	CONSTRAINT "tidemark_settings_uses_pkey" PRIMARY KEY("conversation_id","hash")
);
--> statement-breakpoint
CREATE TABLE "tidemark_usage" (
	"id" uuid PRIMARY KEY DEFAULT gen_random_uuid() NOT NULL,
	"conversation_id" text,
	"account" text,
	"kind" text NOT NULL,
	"model" text NOT NULL,
	"request_id" text,
	"input_tokens" integer NOT NULL,
	"output_tokens" integer NOT NULL,
	"cache_read_tokens" integer NOT NULL,
	"cache_write_tokens" integer NOT NULL,
	"created_at" timestamp (3) with time zone NOT NULL,
	"usage" text NOT NULL
);
--> statement-breakpoint
CREATE TABLE "tidemark_usage_totals" (
	"created_at" timestamp (3) with time zone NOT NULL,
	"model" text NOT NULL,
	"kind" text NOT NULL,
	"shard" integer NOT NULL,
	"calls" bigint NOT NULL,
	"input_tokens" bigint NOT NULL,
	"output_tokens" bigint NOT NULL,
	"cache_read_tokens" bigint NOT NULL,
	"cache_write_tokens" bigint NOT NULL,
	CONSTRAINT "tidemark_usage_totals_pkey" PRIMARY KEY("created_at","model","kind","shard")
);
--> statement-breakpoint
ALTER TABLE "tidemark_settings_uses" ADD CONSTRAINT "tidemark_settings_uses_hash_tidemark_settings_hash_fk" FOREIGN KEY ("hash") REFERENCES "public"."tidemark_settings"("hash") ON DELETE cascade ON UPDATE no action;--> statement-breakpoint
CREATE INDEX "tidemark_archive_key" ON "tidemark_archive" USING btree ("conversation_id","key") WHERE key is not null;--> statement-breakpoint
CREATE INDEX "tidemark_batch_items_batch" ON "tidemark_batch_items" USING btree ("batch_id");--> statement-breakpoint
CREATE INDEX "tidemark_batch_items_conversation" ON "tidemark_batch_items" USING btree ("conversation_id");--> statement-breakpoint
CREATE UNIQUE INDEX "tidemark_compactions_attempt" ON "tidemark_compactions" USING btree ("conversation_id","attempt");--> statement-breakpoint
CREATE UNIQUE INDEX "tidemark_compactions_running" ON "tidemark_compactions" USING btree ("conversation_id") WHERE status = 'running';--> statement-breakpoint
CREATE INDEX "tidemark_conversations_prefix" ON "tidemark_conversations" USING btree ("id" text_pattern_ops);--> statement-breakpoint
CREATE INDEX "tidemark_conversations_created" ON "tidemark_conversations" USING btree ("created_at","id");--> statement-breakpoint
CREATE INDEX "tidemark_conversations_unindexed" ON "tidemark_conversations" USING btree ("id") WHERE unindexed = 1;--> statement-breakpoint
CREATE INDEX "tidemark_conversations_due" ON "tidemark_conversations" USING btree ("due_at","id") WHERE due_at is not null;--> statement-breakpoint
CREATE UNIQUE INDEX "tidemark_messages_key" ON "tidemark_messages" USING btree ("conversation_id","key") WHERE key is not null;--> statement-breakpoint
CREATE INDEX "tidemark_search_position" ON "tidemark_search" USING btree ("position");--> statement-breakpoint
CREATE INDEX "tidemark_search_terms" ON "tidemark_search" USING gin ("terms");--> statement-breakpoint
CREATE INDEX "tidemark_settings_uses_hash" ON "tidemark_settings_uses" USING btree ("hash");--> statement-breakpoint
CREATE INDEX "tidemark_usage_conversation" ON "tidemark_usage" USING btree ("conversation_id","created_at");--> statement-breakpoint
CREATE INDEX "tidemark_usage_created" ON "tidemark_usage" USING btree ("created_at");--> statement-breakpoint
CREATE VIEW "public"."tidemark_status" AS (
  select c.id, c.account, regexp_replace(replace(c.metadata, E'\\\\', E'\\u005c'), E'\\\\u(0000|d[89a-f]..)', E'\\\\ufffd', 'g')::jsonb as metadata, regexp_replace(replace(s."json", E'\\\\', E'\\u005c'), E'\\\\u(0000|d[89a-f]..)', E'\\\\ufffd', 'g')::jsonb #>> '{params,model}' as model,
    c.context_tokens, (regexp_replace(replace(s."json", E'\\\\', E'\\u005c'), E'\\\\u(0000|d[89a-f]..)', E'\\\\ufffd', 'g')::jsonb #>> '{policy,atTokens}')::bigint as at_tokens, c.due_at is not null as due,
    coalesce((select watermark from tidemark_compactions where conversation_id = c.id and status = 'applied' order by attempt desc limit 1), 0) as watermark,
    (select status from tidemark_compactions where conversation_id = c.id order by attempt desc limit 1) as last_compaction_status,
    c.created_at as created_at, c.updated_at as updated_at
  from tidemark_conversations as c left join tidemark_settings as s on s.hash = c.settings_hash
);--> statement-breakpoint
CREATE VIEW "public"."tidemark_transcript" AS (
  select conversation_id, seq, role, reason as state, case when left(content, 1) = '"' then regexp_replace(replace(content, E'\\\\', E'\\u005c'), E'\\\\u(0000|d[89a-f]..)', E'\\\\ufffd', 'g')::jsonb #>> '{}' else (
      select string_agg(block ->> 'text', chr(10) order by place)
      from jsonb_array_elements(regexp_replace(replace(content, E'\\\\', E'\\u005c'), E'\\\\u(0000|d[89a-f]..)', E'\\\\ufffd', 'g')::jsonb) with ordinality as blocks (block, place)
      where block ->> 'type' = 'text') end as text, regexp_replace(replace(content, E'\\\\', E'\\u005c'), E'\\\\u(0000|d[89a-f]..)', E'\\\\ufffd', 'g')::jsonb as content,
    regexp_replace(replace(metadata, E'\\\\', E'\\u005c'), E'\\\\u(0000|d[89a-f]..)', E'\\\\ufffd', 'g')::jsonb as metadata, compaction_id as compaction_id, created_at as created_at
  from tidemark_archive
  union all
  select conversation_id, seq, role, 'live' as state, case when left(content, 1) = '"' then regexp_replace(replace(content, E'\\\\', E'\\u005c'), E'\\\\u(0000|d[89a-f]..)', E'\\\\ufffd', 'g')::jsonb #>> '{}' else (
      select string_agg(block ->> 'text', chr(10) order by place)
      from jsonb_array_elements(regexp_replace(replace(content, E'\\\\', E'\\u005c'), E'\\\\u(0000|d[89a-f]..)', E'\\\\ufffd', 'g')::jsonb) with ordinality as blocks (block, place)
      where block ->> 'type' = 'text') end as text, regexp_replace(replace(content, E'\\\\', E'\\u005c'), E'\\\\u(0000|d[89a-f]..)', E'\\\\ufffd', 'g')::jsonb as content,
    regexp_replace(replace(metadata, E'\\\\', E'\\u005c'), E'\\\\u(0000|d[89a-f]..)', E'\\\\ufffd', 'g')::jsonb as metadata, null as compaction_id, created_at as created_at
  from tidemark_messages
  where seq > 0 and coalesce(marks, '') not like '%"restates":%'
);--> statement-breakpoint
CREATE VIEW "public"."tidemark_usage_by_day" AS (
  select (created_at at time zone 'UTC')::date as day, account, model, kind, count(*) as calls,
    sum(input_tokens) as input_tokens, sum(output_tokens) as output_tokens,
    sum(cache_read_tokens) as cache_read_tokens, sum(cache_write_tokens) as cache_write_tokens
  from tidemark_usage group by 1, 2, 3, 4
);--> statement-breakpoint
-- From here on by hand, as drizzle-kit has no triggers.
CREATE FUNCTION "tidemark_usage_total"() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
	INSERT INTO tidemark_usage_totals AS total
	VALUES (date_trunc('day', new.created_at, 'UTC'), new.model, new.kind, pg_backend_pid() % 64, 1, new.input_tokens, new.output_tokens, new.cache_read_tokens, new.cache_write_tokens)
	ON CONFLICT (created_at, model, kind, shard) DO UPDATE SET
		calls = total.calls + 1,
		input_tokens = total.input_tokens + excluded.input_tokens,
		output_tokens = total.output_tokens + excluded.output_tokens,
		cache_read_tokens = total.cache_read_tokens + excluded.cache_read_tokens,
		cache_write_tokens = total.cache_write_tokens + excluded.cache_write_tokens;
	RETURN NULL;
END $$;
--> statement-breakpoint
CREATE TRIGGER "tidemark_usage_total" AFTER INSERT ON "tidemark_usage" FOR EACH ROW EXECUTE FUNCTION "tidemark_usage_total"();

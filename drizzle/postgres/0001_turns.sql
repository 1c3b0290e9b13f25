-- By hand. These two change nothing, but lock the views. A reader locks a view before its tables, so the
-- other order would deadlock with it.
ALTER VIEW "tidemark_status" ALTER COLUMN "id" DROP DEFAULT;--> statement-breakpoint
ALTER VIEW "tidemark_transcript" ALTER COLUMN "seq" DROP DEFAULT;--> statement-breakpoint
-- By hand. Every commit of 0.1.0 names this column, so a process that still runs it can no longer write.
ALTER TABLE "tidemark_conversations" RENAME COLUMN "version" TO "versions";--> statement-breakpoint
ALTER TABLE "tidemark_conversations" DROP COLUMN "trail";--> statement-breakpoint
CREATE TABLE "tidemark_turns" (
	"id" text NOT NULL,
	"conversation_id" text NOT NULL,
	"status" text NOT NULL,
	"input_seq" integer,
	"last_seq" integer,
	"attempts" integer NOT NULL,
	"error" text,
	"created_at" timestamp (3) with time zone NOT NULL,
	"finished_at" timestamp (3) with time zone,
	"start_seq" integer NOT NULL,
	"tip_seq" integer,
	"key" text,
	"fingerprint" text,
	"options" text,
	"replaced" text,
	"position" integer,
	"account" text,
	"user_id" text,
	"input" text,
	"enqueue_key" text,
	CONSTRAINT "tidemark_turns_pkey" PRIMARY KEY("conversation_id","id"),
	CONSTRAINT "tidemark_turns_status" CHECK (status in ('queued', 'running', 'done', 'waiting', 'stopped', 'failed', 'interrupted'))
);
--> statement-breakpoint
CREATE TABLE "tidemark_stream_events" (
	"conversation_id" text NOT NULL,
	"turn_id" text NOT NULL,
	"attempt" integer NOT NULL,
	"up_to" integer NOT NULL,
	"after_seq" integer NOT NULL,
	"events" text NOT NULL,
	CONSTRAINT "tidemark_stream_events_pkey" PRIMARY KEY("conversation_id","turn_id","attempt","up_to")
);--> statement-breakpoint
ALTER TABLE "tidemark_conversations" ADD COLUMN "open_calls" integer;--> statement-breakpoint
ALTER TABLE "tidemark_conversations" ADD COLUMN "written_at" bigint;--> statement-breakpoint
CREATE INDEX "tidemark_turns_unfinished" ON "tidemark_turns" USING btree ("status","id") WHERE finished_at is null;--> statement-breakpoint
CREATE INDEX "tidemark_turns_queue" ON "tidemark_turns" USING btree ("conversation_id","position","id") WHERE status = 'queued';--> statement-breakpoint
CREATE UNIQUE INDEX "tidemark_turns_queued_key" ON "tidemark_turns" USING btree ("conversation_id","enqueue_key") WHERE enqueue_key is not null and status <> 'failed';--> statement-breakpoint
ALTER TABLE "tidemark_batch_items" ADD COLUMN "user_id" text;--> statement-breakpoint
ALTER TABLE "tidemark_conversations" ADD COLUMN "user_id" text;--> statement-breakpoint
ALTER TABLE "tidemark_usage" ADD COLUMN "user_id" text;--> statement-breakpoint
CREATE INDEX "tidemark_conversations_account" ON "tidemark_conversations" USING btree ("account","id") WHERE account is not null;--> statement-breakpoint
CREATE INDEX "tidemark_conversations_user" ON "tidemark_conversations" USING btree ("user_id","account","id") WHERE user_id is not null;--> statement-breakpoint
CREATE INDEX "tidemark_usage_account" ON "tidemark_usage" USING btree ("account","created_at") WHERE account is not null;--> statement-breakpoint
CREATE INDEX "tidemark_usage_user" ON "tidemark_usage" USING btree ("user_id","account","created_at") WHERE user_id is not null;--> statement-breakpoint
ALTER TABLE "tidemark_archive" ADD COLUMN "turn_id" text;--> statement-breakpoint
ALTER TABLE "tidemark_conversations" ADD COLUMN "turn_id" text;--> statement-breakpoint
ALTER TABLE "tidemark_conversations" ADD COLUMN "turn_expires_at" bigint;--> statement-breakpoint
ALTER TABLE "tidemark_conversations" ADD COLUMN "backoff_until" bigint;--> statement-breakpoint
ALTER TABLE "tidemark_messages" ADD COLUMN "turn_id" text;--> statement-breakpoint
ALTER TABLE "tidemark_archive" ADD COLUMN "message_id" text;--> statement-breakpoint
CREATE INDEX "tidemark_archive_message_id" ON "tidemark_archive" USING btree ("conversation_id","message_id","seq") WHERE message_id is not null;--> statement-breakpoint
ALTER TABLE "tidemark_messages" ADD COLUMN "message_id" text;--> statement-breakpoint
CREATE INDEX "tidemark_messages_message_id" ON "tidemark_messages" USING btree ("conversation_id","message_id","seq") WHERE message_id is not null;--> statement-breakpoint
CREATE INDEX "tidemark_turns_key" ON "tidemark_turns" USING btree ("conversation_id","key","id") WHERE key is not null;--> statement-breakpoint
CREATE OR REPLACE VIEW "public"."tidemark_status" AS (
  select c.id, c.account, regexp_replace(replace(c.metadata, E'\\\\', E'\\u005c'), E'\\\\u(0000|d[89a-f]..)', E'\\\\ufffd', 'g')::jsonb as metadata, regexp_replace(replace(s."json", E'\\\\', E'\\u005c'), E'\\\\u(0000|d[89a-f]..)', E'\\\\ufffd', 'g')::jsonb #>> '{params,model}' as model,
    c.context_tokens, (regexp_replace(replace(s."json", E'\\\\', E'\\u005c'), E'\\\\u(0000|d[89a-f]..)', E'\\\\ufffd', 'g')::jsonb #>> '{policy,atTokens}')::bigint as at_tokens, c.due_at is not null as due,
    coalesce((select watermark from tidemark_compactions where conversation_id = c.id and status = 'applied' order by attempt desc limit 1), 0) as watermark,
    (select status from tidemark_compactions where conversation_id = c.id order by attempt desc limit 1) as last_compaction_status,
    c.created_at as created_at, c.updated_at as updated_at,
    c.turn_id,
    case when c.turn_expires_at > date_part('epoch', statement_timestamp()) * 1000 and c.written_at <= date_part('epoch', statement_timestamp()) * 1000 + 5000 then 'running' when c.turn_id is not null then 'interrupted' end as turn_status,
    case when c.backoff_until > date_part('epoch', statement_timestamp()) * 1000 then to_timestamp(c.backoff_until / 1000.0) end as backoff_until,
    (select regexp_replace(replace(block, E'\\\\', E'\\u005c'), E'\\\\u(0000|d[89a-f]..)', E'\\\\ufffd', 'g')::jsonb #>> '{content,0,content}' from tidemark_compactions where conversation_id = c.id and status = 'applied' order by attempt desc limit 1) as summary,
    c.user_id
  from tidemark_conversations as c left join tidemark_settings as s on s.hash = c.settings_hash
);--> statement-breakpoint
CREATE OR REPLACE VIEW "public"."tidemark_transcript" AS (
  select conversation_id, seq, role, reason as state, case when left(content, 1) = '"' then regexp_replace(replace(content, E'\\\\', E'\\u005c'), E'\\\\u(0000|d[89a-f]..)', E'\\\\ufffd', 'g')::jsonb #>> '{}' else (
      select string_agg(block ->> 'text', chr(10) order by place)
      from jsonb_array_elements(regexp_replace(replace(content, E'\\\\', E'\\u005c'), E'\\\\u(0000|d[89a-f]..)', E'\\\\ufffd', 'g')::jsonb) with ordinality as blocks (block, place)
      where block ->> 'type' = 'text') end as text, regexp_replace(replace(content, E'\\\\', E'\\u005c'), E'\\\\u(0000|d[89a-f]..)', E'\\\\ufffd', 'g')::jsonb as content,
    regexp_replace(replace(metadata, E'\\\\', E'\\u005c'), E'\\\\u(0000|d[89a-f]..)', E'\\\\ufffd', 'g')::jsonb as metadata, compaction_id as compaction_id, created_at as created_at,
    turn_id, regexp_replace(replace(reply, E'\\\\', E'\\u005c'), E'\\\\u(0000|d[89a-f]..)', E'\\\\ufffd', 'g')::jsonb #>> '{envelope,stop_reason}' as stop_reason, regexp_replace(replace(reply, E'\\\\', E'\\u005c'), E'\\\\u(0000|d[89a-f]..)', E'\\\\ufffd', 'g')::jsonb #>> '{envelope,model}' as model
  from tidemark_archive where seq > 0 and regexp_replace(replace(marks, E'\\\\', E'\\u005c'), E'\\\\u(0000|d[89a-f]..)', E'\\\\ufffd', 'g')::jsonb #>> '{restates}' is null
  union all
  select conversation_id, seq, role, 'live' as state, case when left(content, 1) = '"' then regexp_replace(replace(content, E'\\\\', E'\\u005c'), E'\\\\u(0000|d[89a-f]..)', E'\\\\ufffd', 'g')::jsonb #>> '{}' else (
      select string_agg(block ->> 'text', chr(10) order by place)
      from jsonb_array_elements(regexp_replace(replace(content, E'\\\\', E'\\u005c'), E'\\\\u(0000|d[89a-f]..)', E'\\\\ufffd', 'g')::jsonb) with ordinality as blocks (block, place)
      where block ->> 'type' = 'text') end as text, regexp_replace(replace(content, E'\\\\', E'\\u005c'), E'\\\\u(0000|d[89a-f]..)', E'\\\\ufffd', 'g')::jsonb as content,
    regexp_replace(replace(metadata, E'\\\\', E'\\u005c'), E'\\\\u(0000|d[89a-f]..)', E'\\\\ufffd', 'g')::jsonb as metadata, null as compaction_id, created_at as created_at,
    turn_id, regexp_replace(replace(reply, E'\\\\', E'\\u005c'), E'\\\\u(0000|d[89a-f]..)', E'\\\\ufffd', 'g')::jsonb #>> '{envelope,stop_reason}' as stop_reason, regexp_replace(replace(reply, E'\\\\', E'\\u005c'), E'\\\\u(0000|d[89a-f]..)', E'\\\\ufffd', 'g')::jsonb #>> '{envelope,model}' as model
  from tidemark_messages where seq > 0 and regexp_replace(replace(marks, E'\\\\', E'\\u005c'), E'\\\\u(0000|d[89a-f]..)', E'\\\\ufffd', 'g')::jsonb #>> '{restates}' is null
);--> statement-breakpoint
-- From here on by hand. These change only the conversations that have a lease or a back-off, and no message.
UPDATE tidemark_conversations SET state = replace(state, '"claim":{', '"compactionLease":{') WHERE strpos(state, '"claim":{') > 0;--> statement-breakpoint
UPDATE tidemark_conversations SET backoff_until = substring(state from '"backoff":[{][^}]*"until":"?([0-9a-f-]+)')::bigint WHERE strpos(state, '"backoff":{') > 0;--> statement-breakpoint
-- A turn that was running gets an id that sorts before all others, and counts as interrupted at once.
UPDATE tidemark_conversations SET turn_id = '00000000-0000' || substr(substring(state from '"turn":[{][^}]*"token":"?([0-9a-f-]+)'), 14), turn_expires_at = 0 WHERE strpos(state, '"turn":{') > 0;--> statement-breakpoint
INSERT INTO tidemark_turns (id, conversation_id, status, input_seq, last_seq, start_seq, attempts, created_at)
SELECT turn_id, id, 'interrupted', CASE WHEN first_seq <= last_seq THEN first_seq END, last_seq, coalesce(first_seq - 1, last_seq), 1, updated_at
FROM (SELECT *, substring(state from '"turn":[{][^}]*"unansweredFrom":"?([0-9a-f-]+)')::bigint AS first_seq FROM tidemark_conversations WHERE turn_id IS NOT NULL) AS running;--> statement-breakpoint
UPDATE tidemark_conversations SET state = replace(replace(state,
	'"turn":{', '"lastTurnId":"' || turn_id || '","turn":{"id":"' || turn_id || '",'),
	'"expiresAt":' || (substring(state from '"turn":[{][^}]*"expiresAt":"?([0-9a-f-]+)')), '"expiresAt":0')
WHERE turn_id IS NOT NULL;

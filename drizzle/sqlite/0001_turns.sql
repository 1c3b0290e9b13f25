-- By hand. Every commit of 0.1.0 names this column, so a process that still runs it can no longer write.
ALTER TABLE `tidemark_conversations` RENAME COLUMN `version` TO `versions`;--> statement-breakpoint
CREATE TABLE `tidemark_turns` (
	`id` text NOT NULL,
	`conversation_id` text NOT NULL,
	`status` text NOT NULL,
	`input_seq` integer,
	`last_seq` integer,
	`attempts` integer NOT NULL,
	`error` text,
	`created_at` integer NOT NULL,
	`finished_at` integer,
	`start_seq` integer NOT NULL,
	`tip_seq` integer,
	`key` text,
	`fingerprint` text,
	`options` text,
	`replaced` text,
	`position` integer,
	`account` text,
	`user_id` text,
	`input` text,
	`enqueue_key` text,
	PRIMARY KEY(`conversation_id`, `id`),
	CONSTRAINT "tidemark_turns_status" CHECK(status in ('queued', 'running', 'done', 'waiting', 'stopped', 'failed', 'interrupted'))
);
--> statement-breakpoint
CREATE INDEX `tidemark_turns_key` ON `tidemark_turns` (`conversation_id`,`key`,`id`) WHERE key is not null;--> statement-breakpoint
CREATE TABLE `tidemark_stream_events` (
	`conversation_id` text NOT NULL,
	`turn_id` text NOT NULL,
	`attempt` integer NOT NULL,
	`up_to` integer NOT NULL,
	`after_seq` integer NOT NULL,
	`events` text NOT NULL,
	PRIMARY KEY(`conversation_id`, `turn_id`, `attempt`, `up_to`)
);--> statement-breakpoint
CREATE INDEX `tidemark_turns_unfinished` ON `tidemark_turns` (`status`,`id`) WHERE finished_at is null;--> statement-breakpoint
CREATE INDEX `tidemark_turns_queue` ON `tidemark_turns` (`conversation_id`,`position`,`id`) WHERE status = 'queued';--> statement-breakpoint
CREATE UNIQUE INDEX `tidemark_turns_queued_key` ON `tidemark_turns` (`conversation_id`,`enqueue_key`) WHERE enqueue_key is not null and status <> 'failed';--> statement-breakpoint
ALTER TABLE `tidemark_conversations` ADD `open_calls` integer;--> statement-breakpoint
ALTER TABLE `tidemark_conversations` ADD `written_at` integer;--> statement-breakpoint
ALTER TABLE `tidemark_batch_items` ADD `user_id` text;--> statement-breakpoint
ALTER TABLE `tidemark_conversations` ADD `user_id` text;--> statement-breakpoint
ALTER TABLE `tidemark_usage` ADD `user_id` text;--> statement-breakpoint
CREATE INDEX `tidemark_conversations_account` ON `tidemark_conversations` (`account`,`id`) WHERE account is not null;--> statement-breakpoint
CREATE INDEX `tidemark_conversations_user` ON `tidemark_conversations` (`user_id`,`account`,`id`) WHERE user_id is not null;--> statement-breakpoint
CREATE INDEX `tidemark_usage_account` ON `tidemark_usage` (`account`,`created_at`) WHERE account is not null;--> statement-breakpoint
CREATE INDEX `tidemark_usage_user` ON `tidemark_usage` (`user_id`,`account`,`created_at`) WHERE user_id is not null;--> statement-breakpoint
ALTER TABLE `tidemark_archive` ADD `turn_id` text;--> statement-breakpoint
ALTER TABLE `tidemark_conversations` ADD `turn_id` text;--> statement-breakpoint
ALTER TABLE `tidemark_conversations` ADD `turn_expires_at` integer;--> statement-breakpoint
ALTER TABLE `tidemark_conversations` ADD `backoff_until` integer;--> statement-breakpoint
ALTER TABLE `tidemark_messages` ADD `turn_id` text;--> statement-breakpoint
ALTER TABLE `tidemark_archive` ADD `message_id` text;--> statement-breakpoint
CREATE INDEX `tidemark_archive_message_id` ON `tidemark_archive` (`conversation_id`,`message_id`,`seq`) WHERE message_id is not null;--> statement-breakpoint
ALTER TABLE `tidemark_messages` ADD `message_id` text;--> statement-breakpoint
CREATE INDEX `tidemark_messages_message_id` ON `tidemark_messages` (`conversation_id`,`message_id`,`seq`) WHERE message_id is not null;--> statement-breakpoint
DROP VIEW `tidemark_status`;--> statement-breakpoint
DROP VIEW `tidemark_transcript`;--> statement-breakpoint
CREATE VIEW `tidemark_status` AS 
  select c.id, c.account, replace(replace(replace(c.metadata, '\\', '\u005c'), '\u0000', '\ufffd'), '\ud', '\ue') as metadata, json_extract(replace(replace(replace(s."json", '\\', '\u005c'), '\u0000', '\ufffd'), '\ud', '\ue'), '$.params.model') as model,
    c.context_tokens, json_extract(s."json", '$.policy.atTokens') as at_tokens, c.due_at is not null as due,
    coalesce((select watermark from tidemark_compactions where conversation_id = c.id and status = 'applied' order by attempt desc limit 1), 0) as watermark,
    (select status from tidemark_compactions where conversation_id = c.id order by attempt desc limit 1) as last_compaction_status,
    strftime('%Y-%m-%d %H:%M:%f', c.created_at / 1000.0, 'unixepoch') as created_at, strftime('%Y-%m-%d %H:%M:%f', c.updated_at / 1000.0, 'unixepoch') as updated_at,
    c.turn_id,
    case when c.turn_expires_at > (julianday('now') - julianday('1970-01-01')) * 86400000 and c.written_at <= (julianday('now') - julianday('1970-01-01')) * 86400000 + 5000 then 'running' when c.turn_id is not null then 'interrupted' end as turn_status,
    case when c.backoff_until > (julianday('now') - julianday('1970-01-01')) * 86400000 then strftime('%Y-%m-%d %H:%M:%f', c.backoff_until / 1000.0, 'unixepoch') end as backoff_until,
    (select json_extract(replace(replace(replace(block, '\\', '\u005c'), '\u0000', '\ufffd'), '\ud', '\ue'), '$.content[0].content') from tidemark_compactions where conversation_id = c.id and status = 'applied' order by attempt desc limit 1) as summary,
    c.user_id
  from tidemark_conversations as c left join tidemark_settings as s on s.hash = c.settings_hash
;--> statement-breakpoint
CREATE VIEW `tidemark_transcript` AS 
  select conversation_id, seq, role, reason as state, case json_type(content) when 'text' then json_extract(replace(replace(replace(content, '\\', '\u005c'), '\u0000', '\ufffd'), '\ud', '\ue'), '$') else (
      select group_concat(json_extract(block.value, '$.text'), char(10)) from json_each(replace(replace(replace(content, '\\', '\u005c'), '\u0000', '\ufffd'), '\ud', '\ue')) as block
      where json_extract(block.value, '$.type') = 'text') end as text, replace(replace(replace(content, '\\', '\u005c'), '\u0000', '\ufffd'), '\ud', '\ue') as content,
    replace(replace(replace(metadata, '\\', '\u005c'), '\u0000', '\ufffd'), '\ud', '\ue') as metadata, compaction_id as compaction_id, strftime('%Y-%m-%d %H:%M:%f', created_at / 1000.0, 'unixepoch') as created_at,
    turn_id, json_extract(replace(replace(replace(reply, '\\', '\u005c'), '\u0000', '\ufffd'), '\ud', '\ue'), '$.envelope.stop_reason') as stop_reason, json_extract(replace(replace(replace(reply, '\\', '\u005c'), '\u0000', '\ufffd'), '\ud', '\ue'), '$.envelope.model') as model
  from tidemark_archive where seq > 0 and json_extract(replace(replace(replace(marks, '\\', '\u005c'), '\u0000', '\ufffd'), '\ud', '\ue'), '$.restates') is null
  union all
  select conversation_id, seq, role, 'live' as state, case json_type(content) when 'text' then json_extract(replace(replace(replace(content, '\\', '\u005c'), '\u0000', '\ufffd'), '\ud', '\ue'), '$') else (
      select group_concat(json_extract(block.value, '$.text'), char(10)) from json_each(replace(replace(replace(content, '\\', '\u005c'), '\u0000', '\ufffd'), '\ud', '\ue')) as block
      where json_extract(block.value, '$.type') = 'text') end as text, replace(replace(replace(content, '\\', '\u005c'), '\u0000', '\ufffd'), '\ud', '\ue') as content,
    replace(replace(replace(metadata, '\\', '\u005c'), '\u0000', '\ufffd'), '\ud', '\ue') as metadata, null as compaction_id, strftime('%Y-%m-%d %H:%M:%f', created_at / 1000.0, 'unixepoch') as created_at,
    turn_id, json_extract(replace(replace(replace(reply, '\\', '\u005c'), '\u0000', '\ufffd'), '\ud', '\ue'), '$.envelope.stop_reason') as stop_reason, json_extract(replace(replace(replace(reply, '\\', '\u005c'), '\u0000', '\ufffd'), '\ud', '\ue'), '$.envelope.model') as model
  from tidemark_messages where seq > 0 and json_extract(replace(replace(replace(marks, '\\', '\u005c'), '\u0000', '\ufffd'), '\ud', '\ue'), '$.restates') is null
;--> statement-breakpoint
-- From here on by hand. These change only the conversations that have a lease or a back-off, and no message.
UPDATE tidemark_conversations SET state = replace(state, '"claim":{', '"compactionLease":{') WHERE instr(state, '"claim":{') > 0;--> statement-breakpoint
UPDATE tidemark_conversations SET backoff_until = json_extract(state, '$.backoff.until') WHERE instr(state, '"backoff":{') > 0;--> statement-breakpoint
-- A turn that was running gets an id that sorts before all others, and counts as interrupted at once.
UPDATE tidemark_conversations SET turn_id = '00000000-0000' || substr(json_extract(state, '$.turn.token'), 14), turn_expires_at = 0 WHERE instr(state, '"turn":{') > 0;--> statement-breakpoint
INSERT INTO tidemark_turns (id, conversation_id, status, input_seq, last_seq, start_seq, attempts, created_at)
SELECT turn_id, id, 'interrupted', CASE WHEN first_seq <= last_seq THEN first_seq END, last_seq, coalesce(first_seq - 1, last_seq), 1, updated_at
FROM (SELECT *, json_extract(state, '$.turn.unansweredFrom') AS first_seq FROM tidemark_conversations WHERE turn_id IS NOT NULL) AS running;--> statement-breakpoint
UPDATE tidemark_conversations SET state = replace(replace(state,
	'"turn":{', '"lastTurnId":"' || turn_id || '","turn":{"id":"' || turn_id || '",'),
	'"expiresAt":' || (json_extract(state, '$.turn.expiresAt')), '"expiresAt":0')
WHERE turn_id IS NOT NULL;

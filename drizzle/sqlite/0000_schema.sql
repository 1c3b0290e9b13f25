CREATE TABLE `tidemark_archive` (
	`conversation_id` text NOT NULL,
	`seq` integer NOT NULL,
	`role` text NOT NULL,
	`content` text,
	`extra` text,
	`metadata` text,
	`created_at` integer NOT NULL,
	`marks` text,
	`reply` text,
	`key` text,
	`reason` text NOT NULL,
	`compaction_id` text,
	`left_at_seq` integer NOT NULL,
	PRIMARY KEY(`conversation_id`, `seq`),
	CONSTRAINT "tidemark_archive_reason" CHECK(reason in ('summarized', 'rewound', 'failed'))
);
--> statement-breakpoint
CREATE INDEX `tidemark_archive_key` ON `tidemark_archive` (`conversation_id`,`key`) WHERE key is not null;--> statement-breakpoint
CREATE TABLE `tidemark_batch_items` (
	`compaction_id` text PRIMARY KEY NOT NULL,
	`conversation_id` text,
	`account` text,
	`batch_id` text NOT NULL,
	`workspace_id` text,
	`created_at` integer NOT NULL
);
--> statement-breakpoint
CREATE INDEX `tidemark_batch_items_batch` ON `tidemark_batch_items` (`batch_id`);--> statement-breakpoint
CREATE INDEX `tidemark_batch_items_conversation` ON `tidemark_batch_items` (`conversation_id`);--> statement-breakpoint
CREATE TABLE `tidemark_compactions` (
	`id` text PRIMARY KEY NOT NULL,
	`conversation_id` text NOT NULL,
	`attempt` integer NOT NULL,
	`watermark` integer NOT NULL,
	`previous_id` text,
	`status` text NOT NULL,
	`trigger` text NOT NULL,
	`error` text,
	`tokens_before` integer NOT NULL,
	`tokens_after` integer,
	`created_at` integer NOT NULL,
	`finished_at` integer,
	`swapped_at_seq` integer,
	`undone_at_seq` integer,
	`dropped_media` text,
	`block` text,
	`coverage` text,
	CONSTRAINT "tidemark_compactions_status" CHECK(status in ('running', 'applied', 'no_summary', 'failed', 'stale', 'undone'))
);
--> statement-breakpoint
CREATE UNIQUE INDEX `tidemark_compactions_attempt` ON `tidemark_compactions` (`conversation_id`,`attempt`);--> statement-breakpoint
CREATE UNIQUE INDEX `tidemark_compactions_running` ON `tidemark_compactions` (`conversation_id`) WHERE status = 'running';--> statement-breakpoint
CREATE TABLE `tidemark_conversations` (
	`id` text PRIMARY KEY NOT NULL,
	`metadata` text,
	`account` text,
	`context_tokens` integer NOT NULL,
	`created_at` integer NOT NULL,
	`updated_at` integer NOT NULL,
	`context_bytes` integer NOT NULL,
	`last_seq` integer NOT NULL,
	`settings_hash` text,
	`due_at` integer,
	`indexed_seq` integer NOT NULL,
	`unindexed` integer NOT NULL,
	`version` text NOT NULL,
	`epoch` text NOT NULL,
	`state` text NOT NULL
);
--> statement-breakpoint
CREATE INDEX `tidemark_conversations_created` ON `tidemark_conversations` (`created_at`,`id`);--> statement-breakpoint
CREATE INDEX `tidemark_conversations_unindexed` ON `tidemark_conversations` (`id`) WHERE unindexed = 1;--> statement-breakpoint
CREATE INDEX `tidemark_conversations_due` ON `tidemark_conversations` (`due_at`,`id`) WHERE due_at is not null;--> statement-breakpoint
CREATE TABLE `tidemark_messages` (
	`conversation_id` text NOT NULL,
	`seq` integer NOT NULL,
	`role` text NOT NULL,
	`content` text,
	`extra` text,
	`metadata` text,
	`created_at` integer NOT NULL,
	`marks` text,
	`reply` text,
	`key` text,
	PRIMARY KEY(`conversation_id`, `seq`)
);
--> statement-breakpoint
CREATE UNIQUE INDEX `tidemark_messages_key` ON `tidemark_messages` (`conversation_id`,`key`) WHERE key is not null;--> statement-breakpoint
CREATE TABLE `tidemark_search` (
	`id` integer PRIMARY KEY NOT NULL,
	`conversation_id` text NOT NULL,
	`seq` integer NOT NULL
);
--> statement-breakpoint
CREATE UNIQUE INDEX `tidemark_search_row` ON `tidemark_search` (`conversation_id`,`seq`);--> statement-breakpoint
CREATE TABLE `tidemark_settings` (
	`hash` text PRIMARY KEY NOT NULL,
	`json` text NOT NULL
);
--> statement-breakpoint
CREATE TABLE `tidemark_settings_uses` (
	`conversation_id` text NOT NULL,
	`hash` text NOT NULL,
	PRIMARY KEY(`conversation_id`, `hash`)
);
--> statement-breakpoint
CREATE INDEX `tidemark_settings_uses_hash` ON `tidemark_settings_uses` (`hash`);--> statement-breakpoint
CREATE TABLE `tidemark_usage` (
	`id` integer PRIMARY KEY NOT NULL,
	`conversation_id` text,
	`account` text,
	`kind` text NOT NULL,
	`model` text NOT NULL,
	`request_id` text,
	`input_tokens` integer NOT NULL,
	`output_tokens` integer NOT NULL,
	`cache_read_tokens` integer NOT NULL,
	`cache_write_tokens` integer NOT NULL,
	`created_at` integer NOT NULL,
	`usage` text NOT NULL
);
--> statement-breakpoint
CREATE INDEX `tidemark_usage_conversation` ON `tidemark_usage` (`conversation_id`,`created_at`);--> statement-breakpoint
CREATE INDEX `tidemark_usage_created` ON `tidemark_usage` (`created_at`);--> statement-breakpoint
CREATE TABLE `tidemark_usage_totals` (
	`created_at` integer NOT NULL,
	`model` text NOT NULL,
	`kind` text NOT NULL,
	`calls` integer NOT NULL,
	`input_tokens` integer NOT NULL,
	`output_tokens` integer NOT NULL,
	`cache_read_tokens` integer NOT NULL,
	`cache_write_tokens` integer NOT NULL,
	PRIMARY KEY(`created_at`, `model`, `kind`)
);
--> statement-breakpoint
CREATE VIEW `tidemark_status` AS 
  select c.id, c.account, replace(replace(replace(c.metadata, '\\', '\u005c'), '\u0000', '\ufffd'), '\ud', '\ue') as metadata, json_extract(s."json", '$.params.model') as model,
    c.context_tokens, json_extract(s."json", '$.policy.atTokens') as at_tokens, c.due_at is not null as due,
    coalesce((select watermark from tidemark_compactions where conversation_id = c.id and status = 'applied' order by attempt desc limit 1), 0) as watermark,
    (select status from tidemark_compactions where conversation_id = c.id order by attempt desc limit 1) as last_compaction_status,
    strftime('%Y-%m-%d %H:%M:%f', c.created_at / 1000.0, 'unixepoch') as created_at, strftime('%Y-%m-%d %H:%M:%f', c.updated_at / 1000.0, 'unixepoch') as updated_at
  from tidemark_conversations as c left join tidemark_settings as s on s.hash = c.settings_hash
;--> statement-breakpoint
CREATE VIEW `tidemark_transcript` AS 
  select conversation_id, seq, role, reason as state, case json_type(content) when 'text' then json_extract(replace(replace(replace(content, '\\', '\u005c'), '\u0000', '\ufffd'), '\ud', '\ue'), '$') else (
      select group_concat(json_extract(block.value, '$.text'), char(10)) from json_each(replace(replace(replace(content, '\\', '\u005c'), '\u0000', '\ufffd'), '\ud', '\ue')) as block
      where json_extract(block.value, '$.type') = 'text') end as text, replace(replace(replace(content, '\\', '\u005c'), '\u0000', '\ufffd'), '\ud', '\ue') as content,
    replace(replace(replace(metadata, '\\', '\u005c'), '\u0000', '\ufffd'), '\ud', '\ue') as metadata, compaction_id as compaction_id, strftime('%Y-%m-%d %H:%M:%f', created_at / 1000.0, 'unixepoch') as created_at
  from tidemark_archive
  union all
  select conversation_id, seq, role, 'live' as state, case json_type(content) when 'text' then json_extract(replace(replace(replace(content, '\\', '\u005c'), '\u0000', '\ufffd'), '\ud', '\ue'), '$') else (
      select group_concat(json_extract(block.value, '$.text'), char(10)) from json_each(replace(replace(replace(content, '\\', '\u005c'), '\u0000', '\ufffd'), '\ud', '\ue')) as block
      where json_extract(block.value, '$.type') = 'text') end as text, replace(replace(replace(content, '\\', '\u005c'), '\u0000', '\ufffd'), '\ud', '\ue') as content,
    replace(replace(replace(metadata, '\\', '\u005c'), '\u0000', '\ufffd'), '\ud', '\ue') as metadata, null as compaction_id, strftime('%Y-%m-%d %H:%M:%f', created_at / 1000.0, 'unixepoch') as created_at
  from tidemark_messages
  where seq > 0 and coalesce(marks, '') not like '%"restates":%'
;--> statement-breakpoint
CREATE VIEW `tidemark_usage_by_day` AS 
  select date(created_at / 1000, 'unixepoch') as day, account, model, kind, count(*) as calls,
    sum(input_tokens) as input_tokens, sum(output_tokens) as output_tokens,
    sum(cache_read_tokens) as cache_read_tokens, sum(cache_write_tokens) as cache_write_tokens
  from tidemark_usage group by 1, 2, 3, 4
;--> statement-breakpoint
-- From here on by hand, as drizzle-kit has no virtual tables or triggers.
CREATE VIRTUAL TABLE `tidemark_search_terms` USING fts5(terms, content='', contentless_delete=1, detail=none, tokenize='ascii');
--> statement-breakpoint
CREATE TRIGGER `tidemark_usage_total` AFTER INSERT ON `tidemark_usage` BEGIN
	INSERT INTO tidemark_usage_totals
	VALUES (new.created_at / 86400000 * 86400000, new.model, new.kind, 1, new.input_tokens, new.output_tokens, new.cache_read_tokens, new.cache_write_tokens)
	ON CONFLICT DO UPDATE SET
		calls = calls + 1,
		input_tokens = input_tokens + excluded.input_tokens,
		output_tokens = output_tokens + excluded.output_tokens,
		cache_read_tokens = cache_read_tokens + excluded.cache_read_tokens,
		cache_write_tokens = cache_write_tokens + excluded.cache_write_tokens;
END;

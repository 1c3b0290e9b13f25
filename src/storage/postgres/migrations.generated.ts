// Generated from drizzle/postgres by `npm run schema`. Do not edit.
import type { Migration } from "../migrations.ts";

export const MIGRATIONS: readonly Migration[] = [
  {
    "name": "0000_schema",
    "statements": [
      "CREATE TABLE \"tidemark_archive\" (\n\t\"conversation_id\" text NOT NULL,\n\t\"seq\" integer NOT NULL,\n\t\"role\" text NOT NULL,\n\t\"content\" text,\n\t\"extra\" text,\n\t\"metadata\" text,\n\t\"created_at\" timestamp (3) with time zone NOT NULL,\n\t\"marks\" text,\n\t\"reply\" text,\n\t\"key\" text,\n\t\"reason\" text NOT NULL,\n\t\"compaction_id\" text,\n\t\"left_at_seq\" integer NOT NULL,\n\tCONSTRAINT \"tidemark_archive_pkey\" PRIMARY KEY(\"conversation_id\",\"seq\"),\n\tCONSTRAINT \"tidemark_archive_reason\" CHECK (reason in ('summarized', 'rewound', 'failed'))\n);",
      "CREATE TABLE \"tidemark_batch_items\" (\n\t\"compaction_id\" text PRIMARY KEY NOT NULL,\n\t\"conversation_id\" text,\n\t\"account\" text,\n\t\"batch_id\" text NOT NULL,\n\t\"workspace_id\" text,\n\t\"created_at\" timestamp (3) with time zone NOT NULL\n);",
      "CREATE TABLE \"tidemark_compactions\" (\n\t\"id\" text PRIMARY KEY NOT NULL,\n\t\"conversation_id\" text NOT NULL,\n\t\"attempt\" integer NOT NULL,\n\t\"watermark\" integer NOT NULL,\n\t\"status\" text NOT NULL,\n\t\"trigger\" text NOT NULL,\n\t\"error\" text,\n\t\"tokens_before\" integer NOT NULL,\n\t\"tokens_after\" integer,\n\t\"created_at\" timestamp (3) with time zone NOT NULL,\n\t\"finished_at\" timestamp (3) with time zone,\n\t\"swapped_at_seq\" integer,\n\t\"undone_at_seq\" integer,\n\t\"dropped_media\" text,\n\t\"block\" text,\n\t\"coverage\" text,\n\tCONSTRAINT \"tidemark_compactions_status\" CHECK (status in ('running', 'applied', 'no_summary', 'failed', 'stale', 'undone'))\n);",
      "CREATE TABLE \"tidemark_conversations\" (\n\t\"id\" text PRIMARY KEY NOT NULL,\n\t\"metadata\" text,\n\t\"account\" text,\n\t\"context_tokens\" integer NOT NULL,\n\t\"created_at\" timestamp (3) with time zone NOT NULL,\n\t\"updated_at\" timestamp (3) with time zone NOT NULL,\n\t\"context_bytes\" bigint NOT NULL,\n\t\"last_seq\" integer NOT NULL,\n\t\"settings_hash\" text,\n\t\"due_at\" bigint,\n\t\"version\" text NOT NULL,\n\t\"epoch\" text NOT NULL,\n\t\"state\" text NOT NULL,\n\t\"trail\" text NOT NULL\n);",
      "CREATE TABLE \"tidemark_messages\" (\n\t\"conversation_id\" text NOT NULL,\n\t\"seq\" integer NOT NULL,\n\t\"role\" text NOT NULL,\n\t\"content\" text,\n\t\"extra\" text,\n\t\"metadata\" text,\n\t\"created_at\" timestamp (3) with time zone NOT NULL,\n\t\"marks\" text,\n\t\"reply\" text,\n\t\"key\" text,\n\tCONSTRAINT \"tidemark_messages_pkey\" PRIMARY KEY(\"conversation_id\",\"seq\")\n);",
      "CREATE TABLE \"tidemark_settings\" (\n\t\"hash\" text PRIMARY KEY NOT NULL,\n\t\"json\" text NOT NULL\n);",
      "CREATE TABLE \"tidemark_settings_uses\" (\n\t\"conversation_id\" text NOT NULL,\n\t\"hash\" text NOT NULL,\n\tCONSTRAINT \"tidemark_settings_uses_pkey\" PRIMARY KEY(\"conversation_id\",\"hash\")\n);",
      "CREATE TABLE \"tidemark_usage\" (\n\t\"id\" bigint PRIMARY KEY GENERATED ALWAYS AS IDENTITY (sequence name \"tidemark_usage_id_seq\" INCREMENT BY 1 MINVALUE 1 MAXVALUE 9223372036854775807 START WITH 1 CACHE 1),\n\t\"conversation_id\" text,\n\t\"account\" text,\n\t\"kind\" text NOT NULL,\n\t\"model\" text NOT NULL,\n\t\"request_id\" text,\n\t\"input_tokens\" integer NOT NULL,\n\t\"output_tokens\" integer NOT NULL,\n\t\"cache_read_tokens\" integer NOT NULL,\n\t\"cache_write_tokens\" integer NOT NULL,\n\t\"created_at\" timestamp (3) with time zone NOT NULL,\n\t\"usage\" text NOT NULL\n);",
      "ALTER TABLE \"tidemark_settings_uses\" ADD CONSTRAINT \"tidemark_settings_uses_hash_tidemark_settings_hash_fk\" FOREIGN KEY (\"hash\") REFERENCES \"tidemark_settings\"(\"hash\") ON DELETE cascade ON UPDATE no action;",
      "CREATE INDEX \"tidemark_archive_key\" ON \"tidemark_archive\" USING btree (\"conversation_id\",\"key\") WHERE key is not null;",
      "CREATE INDEX \"tidemark_batch_items_batch\" ON \"tidemark_batch_items\" USING btree (\"batch_id\");",
      "CREATE INDEX \"tidemark_batch_items_conversation\" ON \"tidemark_batch_items\" USING btree (\"conversation_id\");",
      "CREATE UNIQUE INDEX \"tidemark_compactions_attempt\" ON \"tidemark_compactions\" USING btree (\"conversation_id\",\"attempt\");",
      "CREATE UNIQUE INDEX \"tidemark_compactions_running\" ON \"tidemark_compactions\" USING btree (\"conversation_id\") WHERE status = 'running';",
      "CREATE INDEX \"tidemark_conversations_created\" ON \"tidemark_conversations\" USING btree (\"created_at\",\"id\");",
      "CREATE INDEX \"tidemark_conversations_due\" ON \"tidemark_conversations\" USING btree (\"due_at\",\"id\") WHERE due_at is not null;",
      "CREATE UNIQUE INDEX \"tidemark_messages_key\" ON \"tidemark_messages\" USING btree (\"conversation_id\",\"key\") WHERE key is not null;",
      "CREATE INDEX \"tidemark_settings_uses_hash\" ON \"tidemark_settings_uses\" USING btree (\"hash\");",
      "CREATE INDEX \"tidemark_usage_conversation\" ON \"tidemark_usage\" USING btree (\"conversation_id\");",
      "CREATE INDEX \"tidemark_usage_created\" ON \"tidemark_usage\" USING btree (\"created_at\");"
    ]
  }
];

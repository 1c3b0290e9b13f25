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
	"id" bigint PRIMARY KEY GENERATED ALWAYS AS IDENTITY (sequence name "tidemark_usage_id_seq" INCREMENT BY 1 MINVALUE 1 MAXVALUE 9223372036854775807 START WITH 1 CACHE 1),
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
ALTER TABLE "tidemark_settings_uses" ADD CONSTRAINT "tidemark_settings_uses_hash_tidemark_settings_hash_fk" FOREIGN KEY ("hash") REFERENCES "public"."tidemark_settings"("hash") ON DELETE cascade ON UPDATE no action;--> statement-breakpoint
CREATE INDEX "tidemark_archive_key" ON "tidemark_archive" USING btree ("conversation_id","key") WHERE key is not null;--> statement-breakpoint
CREATE INDEX "tidemark_batch_items_batch" ON "tidemark_batch_items" USING btree ("batch_id");--> statement-breakpoint
CREATE INDEX "tidemark_batch_items_conversation" ON "tidemark_batch_items" USING btree ("conversation_id");--> statement-breakpoint
CREATE UNIQUE INDEX "tidemark_compactions_attempt" ON "tidemark_compactions" USING btree ("conversation_id","attempt");--> statement-breakpoint
CREATE UNIQUE INDEX "tidemark_compactions_running" ON "tidemark_compactions" USING btree ("conversation_id") WHERE status = 'running';--> statement-breakpoint
CREATE INDEX "tidemark_conversations_created" ON "tidemark_conversations" USING btree ("created_at","id");--> statement-breakpoint
CREATE INDEX "tidemark_conversations_due" ON "tidemark_conversations" USING btree ("due_at","id") WHERE due_at is not null;--> statement-breakpoint
CREATE UNIQUE INDEX "tidemark_messages_key" ON "tidemark_messages" USING btree ("conversation_id","key") WHERE key is not null;--> statement-breakpoint
CREATE INDEX "tidemark_settings_uses_hash" ON "tidemark_settings_uses" USING btree ("hash");--> statement-breakpoint
CREATE INDEX "tidemark_usage_conversation" ON "tidemark_usage" USING btree ("conversation_id");--> statement-breakpoint
CREATE INDEX "tidemark_usage_created" ON "tidemark_usage" USING btree ("created_at");
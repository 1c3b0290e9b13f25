export { TidemarkError } from "./errors.ts";
export { LIMITS } from "./limits.ts";
export { openStore } from "./api/open-store.ts";
export { schemaSql } from "./api/schema-sql.ts";
export { recallTool } from "./search/recall-tool.ts";

// The store and its options
export type { Store } from "./api/store.ts";
export type * from "./api/options.ts";
export type { Params } from "./api/params.ts";
export type { RequestParams } from "./history/settings.ts";
export type { ErrorCode, ErrorDetails } from "./errors.ts";

// Databases
export type * from "./storage/sources.ts";

// The SDK client
export type { BeforeRequest, Client, ClientSource, ConversationRef, Metadata } from "./anthropic/client.ts";
export type { Request as MessageRequest } from "./history/build-request.ts";

// Conversations and messages
export type { Conversation } from "./api/conversation.ts";
export type { Appendable } from "./api/append.ts";
export type { Block, Message, ToolCall } from "./history/row.ts";
export type { ArchiveReason, Role } from "./storage/records.ts";

// Turns
export type { Input, ParsedOutput } from "./api/send.ts";
export type { Reply } from "./turn/stored-replies.ts";
export type { TurnStart, WhenBusy } from "./turn/turn-call.ts";
export type { StreamEvent } from "./anthropic/rules/streamed-reply.ts";
export type { Tool } from "./turn/rules/toolbox.ts";
export type { ToolContext } from "./turn/run-tools.ts";
export type { PendingCall, PendingState } from "./turn/rules/pending.ts";
export type { Decision } from "./turn/rules/decisions.ts";
export type { Turn, TurnsOptions } from "./reports/turns.ts";
export type { TurnStatus } from "./storage/records.ts";

// Following, the queue and workers
export type { TurnStream } from "./follow/turn-stream.ts";
export type { FollowedTurn, FollowOptions } from "./follow/follow.ts";
export type {
  BareEvent,
  LiveEvent,
  ProgressEvent,
  RestartEvent,
  RowEvent,
  TurnEvent,
} from "./follow/rules/events.ts";
export type { RunningWorker, WorkOptions } from "./api/work.ts";
export type { WorkReport } from "./queue/worker.ts";

// Frameworks
export type { Fetch, FetchOptions } from "./adapters/fetch/chat-fetch.ts";

// Compaction
export type { CompactResult } from "./compaction/compact-now.ts";
export type { SkipReason } from "./compaction/rules/plan-compaction.ts";
export type { DroppedMedia } from "./compaction/rules/dropped-media.ts";
export type { Compaction } from "./conversation/rules/notices.ts";
export type { CompactionsOptions } from "./storage/queries/ledger.ts";
export type { CompactionStatus, CompactionTrigger } from "./storage/records.ts";

// Sweeps
export type { SweepOptions } from "./sweep/sweep.ts";
export type { SweepDetail, SweepReport, SweepStopReason } from "./sweep/report.ts";
export type { SweepProgressListener } from "./sweep/tally.ts";
export type { Schedule, ScheduleOptions } from "./sweep/schedule.ts";

// Repair
export type { WithheldContent, WithheldReason } from "./history/withheld.ts";

// Events
export type { StoreEvents, StoreListener } from "./runtime/events.ts";
export type { ConversationEvents } from "./conversation/rules/notices.ts";
export type { StaleThinkingReason } from "./conversation/rules/snapshot.ts";

// Reports and search
export type { ConversationInfo, Status } from "./reports/status.ts";
export type { TimelinePoint, TranscriptEntry, TranscriptOptions } from "./reports/transcript.ts";
export type { ExplainOptions, Explanation } from "./reports/explain.ts";
export type { ListOptions, Page } from "./reports/list.ts";
export type { CheckOptions, CheckProblem, CheckReport } from "./reports/check.ts";
export type { SearchHit, SearchOptions } from "./search/search.ts";
export type { MetadataFilter, OwnerFilter } from "./storage/queries/conversations.ts";

// Usage
export type { ConversationUsage, Usage, UsageOptions, UsageRow } from "./billing/usage.ts";
export type { TokenCounts } from "./billing/rules/tokens.ts";
export type { UsageGroup } from "./storage/queries/usage.ts";
export type { CallKind } from "./storage/records.ts";

// Retention, export and import
export type { PruneOptions, PruneReport } from "./retention/prune.ts";
export type { EraseOptions } from "./retention/erase.ts";
export type { ImportItem, ImportSource } from "./transfer/import.ts";
export type { UIMessageLike } from "./adapters/ai-sdk/import-messages.ts";
export type { ExportRecord, PlainRecord } from "./transfer/records.ts";

import { descendsFrom } from "./versions.ts";

// What the tables hold, the same on every dialect. Times are milliseconds since the epoch, and JSON is text.

export const ROLES = ["user", "assistant", "system"] as const;
export const ARCHIVE_REASONS = ["summarized", "rewound", "failed"] as const;
export const COMPACTION_STATUSES = ["running", "applied", "no_summary", "failed", "stale", "undone"] as const;

export const TURN_STATUSES = [
  "queued",
  "running",
  "done",
  "waiting",
  "stopped",
  "failed",
  "interrupted",
] as const;

/** A row that was written later than this after "now" shows that the clock has been set back. */
export const CLOCK_SLACK_MS = 5000;

export type Role = (typeof ROLES)[number];
/** Why a message left the live history. */
export type ArchiveReason = (typeof ARCHIVE_REASONS)[number];
export type CompactionStatus = (typeof COMPACTION_STATUSES)[number];
export type TurnStatus = (typeof TURN_STATUSES)[number];
/** What started a compaction. An `import` is a summary that was made elsewhere. */
export type CompactionTrigger = "auto" | "manual" | "overflow" | "sweep" | "import";
/** What a call to the API was for. */
export type CallKind = "turn" | "compaction";

/** Whose something is. A `user` is one of an account's people. */
export interface Ownership {
  readonly account: string | null;
  readonly user: string | null;
}

/** The conversation row, in `tidemark_conversations`. */
export interface ConversationRecord extends Ownership {
  readonly id: string;
  /** New with every commit; see `versions.ts`. */
  readonly version: string;
  /** The stamp of the commit that last reshaped the history. While it stands, the history only grows at its end. */
  readonly epoch: string;
  readonly metadata: string | null;
  readonly settingsHash: string | null;
  readonly lastSeq: number;
  readonly contextTokens: number;
  readonly contextBytes: number;
  /** When a sweep may compact it; null while it is under its threshold. */
  readonly dueAt: number | null;
  /** The last seq that the search index covers, and 1 if there are later ones. */
  readonly indexedSeq: number;
  readonly unindexed: number;
  /** Copies of what `state` says of the turn's lease and of back-off, for the views. */
  readonly turnId: string | null;
  readonly turnExpiresAt: number | null;
  readonly backoffUntil: number | null;
  /** How many tool calls have no result, which holds up the queue. Null in a row last written by 0.1.0. */
  readonly openCalls: number | null;
  /** The time of the last commit, which shows when the clock has been set back. Null likewise. */
  readonly writtenAt: number | null;
  readonly state: string;
  readonly createdAt: number;
  readonly updatedAt: number;
}

export interface MessageRecord {
  readonly seq: number;
  readonly role: Role;
  readonly content: string | null;
  readonly extra: string | null;
  readonly flags: string | null;
  /** For a reply: its envelope, and what the request that it answers was built from. */
  readonly reply: string | null;
  /** The digest of an append's idempotency key. In format 1, turns put theirs here too. */
  readonly key: string | null;
  readonly turnId: string | null;
  /** The application's own id for it. */
  readonly messageId: string | null;
  readonly metadata: string | null;
  readonly createdAt: number;
}

/** The columns that a snapshot needs, as the driver returns them fastest. */
export type LiveRecord = readonly [
  seq: number,
  role: Role,
  content: string | null,
  extra: string | null,
  flags: string | null,
];

/** A row of either table. The last three are null while it is live. */
export interface TranscriptRecord extends MessageRecord {
  readonly reason: ArchiveReason | null;
  readonly compactionId: string | null;
  /** The conversation's last seq when the row left the live history. */
  readonly leftAtSeq: number | null;
}

export interface CompactionRecord {
  readonly id: string;
  /** Counts a conversation's attempts from 1. */
  readonly attempt: number;
  readonly watermark: number;
  /** The compaction whose summary led the rows that it sent. */
  readonly previousId: string | null;
  readonly status: CompactionStatus;
  readonly trigger: CompactionTrigger;
  readonly error: string | null;
  readonly tokensBefore: number;
  readonly tokensAfter: number | null;
  /** The JSON of the message that holds the summary. */
  readonly block: string | null;
  /** The JSON of what the summary stands in for; see `LedgerCoverage`. */
  readonly coverage: string | null;
  readonly droppedMedia: string | null;
  /** The conversation's last seq at the swap, and at the undo. */
  readonly swappedAtSeq: number | null;
  readonly undoneAtSeq: number | null;
  readonly createdAt: number;
  readonly finishedAt: number | null;
}

/** A turn has owners only while it is queued: those of the handle that queued it. */
export interface TurnRecord extends Ownership {
  /** A conversation's turns sort by it, in the order in which they were accepted. */
  readonly id: string;
  readonly status: TurnStatus;
  readonly inputSeq: number | null;
  /** The last row that it wrote, and the conversation's last seq before it wrote any. */
  readonly lastSeq: number | null;
  readonly startSeq: number;
  /** The seq of the conversation's newest message when the turn ended. It can be resumed while that is still so. */
  readonly tipSeq: number | null;
  /** How many times it has been started. */
  readonly attempts: number;
  readonly error: string | null;
  /** The digests of its idempotency key, and of what the call held. */
  readonly key: string | null;
  readonly fingerprint: string | null;
  /** What it takes to resume it and to roll back its edit. Both are cleared when it ends. */
  readonly options: string | null;
  readonly replaced: string | null;
  /** Only for a turn that was queued: its place in line. */
  readonly position: number | null;
  readonly createdAt: number;
  readonly finishedAt: number | null;
}

/** A turn's row with the column that most reads leave out, because it may be large. */
export interface WholeTurnRecord extends TurnRecord {
  /** The JSON of its input, until that is in the history. */
  readonly input: string | null;
}

export interface UsageRecord extends Ownership {
  readonly kind: CallKind;
  readonly model: string;
  readonly requestId: string | null;
  readonly inputTokens: number;
  readonly outputTokens: number;
  readonly cacheReadTokens: number;
  readonly cacheWriteTokens: number;
  readonly usage: string;
  readonly createdAt: number;
}

/** One step of a commit. */
export type Write =
  | { readonly kind: "insert"; readonly records: readonly MessageRecord[] }
  | { readonly kind: "insertArchived"; readonly records: readonly TranscriptRecord[] }
  | { readonly kind: "openCompaction"; readonly record: CompactionRecord }
  | { readonly kind: "updateCompaction"; readonly id: string; readonly changes: Partial<CompactionRecord> }
  | { readonly kind: "openTurn"; readonly record: WholeTurnRecord }
  | { readonly kind: "updateTurn"; readonly id: string; readonly changes: Partial<WholeTurnRecord> }
  | { readonly kind: "usage"; readonly record: UsageRecord }
  | { readonly kind: "settings"; readonly hash: string; readonly json: string }
  | PortableWrite;

/** The writes whose SQL the dialects share. Every range of seqs includes both its ends. */
export type PortableWrite =
  /** Moves live rows to the archive. A summary in the range is only deleted: the ledger has it. */
  | {
      readonly kind: "archive";
      readonly from: number;
      readonly through: number;
      readonly reason: ArchiveReason;
      readonly compactionId: string | null;
      readonly atSeq: number;
      /** The seqs of repeated copies, which are deleted instead of archived. */
      readonly except: readonly number[];
    }
  /** Moves archived rows back. Of rewound ones, only those that left together. */
  | {
      readonly kind: "restore";
      readonly from: number;
      readonly through: number;
      readonly leftAtSeq: number | null;
    }
  /** Marks summarized rows as rewound. */
  | { readonly kind: "discard"; readonly after: number; readonly atSeq: number }
  /**
   * When an edit is rolled back, marks a compaction's rows as summarized again, including those set aside
   * at `atSeq`.
   */
  | {
      readonly kind: "resummarize";
      readonly after: number;
      readonly atSeq: number;
      readonly compaction: Pick<CompactionRecord, "id" | "watermark" | "swappedAtSeq">;
    }
  /** Each entry's terms are separated by spaces. */
  | { readonly kind: "index"; readonly entries: readonly { readonly seq: number; readonly terms: string }[] }
  /** Closes a batch's item, in the commit that applies its result. */
  | { readonly kind: "collect"; readonly compactionId: string }
  /** Deletes a queued turn whose input has become part of another. */
  | { readonly kind: "deleteTurn"; readonly id: string }
  | { readonly kind: "deleteStreamEvents" }
  | { readonly kind: "prune"; readonly through: number }
  | { readonly kind: "erase" };

/** All of it is applied, or none. */
export interface Commit {
  /** The row that the decision was based on; undefined to create the conversation. */
  readonly before: ConversationRecord | undefined;
  readonly conversation: ConversationRecord;
  readonly writes: readonly Write[];
  /** More writes, which may be too many to hold in memory. */
  readonly bulk?: Iterable<Write> | undefined;
}

/** What an ordinary append or reply changes in a conversation's row. A dialect can write just these, which is faster. */
export const GROWING = [
  "version",
  "lastSeq",
  "contextTokens",
  "contextBytes",
  "updatedAt",
  "turnId",
  "turnExpiresAt",
  "openCalls",
  "writtenAt",
  "state",
] as const;

export function onlyGrew(before: ConversationRecord, conversation: ConversationRecord): boolean {
  return (
    conversation.epoch === before.epoch &&
    conversation.dueAt === before.dueAt &&
    conversation.unindexed === before.unindexed &&
    conversation.indexedSeq === before.indexedSeq &&
    conversation.settingsHash === before.settingsHash &&
    conversation.backoffUntil === before.backoffUntil &&
    conversation.metadata === before.metadata &&
    conversation.account === before.account &&
    conversation.user === before.user
  );
}

/** Whether a reader that has the rows of `known` needs only those that were added since. */
export function onlyAddsTo(conversation: ConversationRecord, known: ConversationRecord): boolean {
  return conversation.epoch === known.epoch && descendsFrom(conversation.version, known.version);
}

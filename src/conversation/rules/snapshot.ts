import type { History } from "../../history/history.ts";
import type { Row } from "../../history/row.ts";
import type { Exclusions } from "../../history/sendable.ts";
import type { StoredSettings } from "../../history/settings.ts";
import type { Size } from "../../history/size.ts";
import type { CompactionRecord, CompactionStatus, ConversationRecord } from "../../storage/records.ts";

/** A conversation as of one commit. It is never changed, so any number of readers can share it. */
export interface Snapshot {
  readonly id: string;
  /** Undefined until the first write creates the conversation. */
  readonly conversation: ConversationRecord | undefined;
  readonly state: State;
  readonly settings: StoredSettings | undefined;
  readonly rows: readonly Row[];
  readonly history: History;
  /** The length of the rows' JSON, by which the cache is bounded. */
  readonly length: number;
}

/** A conversation's private bookkeeping, stored as JSON in the conversation row. */
export interface State extends Exclusions {
  readonly turn?: TurnLease | undefined;
  /** The turn that began last. */
  readonly lastTurnId?: string | undefined;
  /** The queued turns whose inputs join the next request, in order. */
  readonly steering?: readonly Steering[] | undefined;
  /** The turn that ended on calls which still have no result. */
  readonly waitingTurnId?: string | undefined;
  readonly compactionLease?: CompactionLease | undefined;
  /** Set when earlier thinking is no longer valid, until `thinkingFloor` is raised to leave it out. */
  readonly staleThinking?: StaleThinkingReason | undefined;
  /** The last seq at the newest swap, undo or rewind. */
  readonly reshapedAtSeq?: number | undefined;
  /** The images and PDF pages in the history. */
  readonly media?: number | undefined;
  /** The last seq of a question that the API refused, and that stayed in the history. */
  readonly refusedThrough?: number | undefined;
  /** How often attachments that could not be fetched have been tried again. */
  readonly downloadRetries?: number | undefined;
  readonly unpinned?: readonly number[] | undefined;
  readonly container?: { readonly id: string; readonly expiresAt: number } | undefined;
  readonly learned?: Learned | undefined;
  readonly backoff?: Backoff | undefined;
  readonly remedy?: Remedy | undefined;
  /** Nothing more can be compacted until a row follows this seq. */
  readonly exhaustedAtSeq?: number | undefined;
  /** The newest summarized row that has been pruned. */
  readonly prunedThrough?: number | undefined;
  /** How many seqs have no row, on purpose: pruned rows and dropped repeated copies. */
  readonly gaps?: number | undefined;
  readonly lastAttempt?: { readonly attempt: number; readonly status: CompactionStatus; readonly at: number };
}

/**
 * Why earlier thinking is no longer sent. `"seam"` means that it does not line up with a summary boundary,
 * the place where a summary ends and the kept messages begin.
 */
export type StaleThinkingReason = "settings" | "seam" | "undo" | "withheld" | "mismatch" | "requested";

/** The right to run the conversation's one turn. */
export interface TurnLease {
  /** The turn's id, and a token for this attempt at it. */
  readonly id: string;
  readonly token: string;
  readonly expiresAt: number;
  /** Until the first reply is stored, a failure sets aside the rows from this seq on. */
  readonly unansweredFrom?: number | undefined;
  readonly before?: StateBeforeTurn | undefined;
  /** The turn began with an edit, which is rolled back if no reply comes. */
  readonly editing?: true | undefined;
  readonly hasInput?: true | undefined;
  /** Its input waits in its row of `tidemark_turns`, for the results of the tools that it approved. */
  readonly holdsInput?: true | undefined;
  /** Calls whose tools have been started. */
  readonly running?: readonly string[] | undefined;
  readonly cancelled?: true | undefined;
  /** How many replies the turn has had, over all its attempts. */
  readonly replies?: number | undefined;
  /** Someone follows it, so its stream events are written to the database. */
  readonly followed?: true | undefined;
}

export interface Steering {
  readonly id: string;
  /** Where its input is, once it has joined a turn. It stays queued until that input has a reply. */
  readonly seq?: number | undefined;
}

/** The state at the start of a turn that preparing its request may change. A rollback restores it. */
export interface StateBeforeTurn extends Pick<State, "thinkingFloor" | "staleThinking"> {
  readonly summaryId: string | null;
}

/** The right to run the conversation's one compaction, and what it was planned on. */
export interface CompactionLease {
  readonly record: CompactionRecord;
  readonly expiresAt: number;
  readonly preambleHash: string;
  readonly thinkingFloor: number;
  /** How many holders in a row died before this one. */
  readonly takeovers: number;
  /** Its summary was asked for in a Message Batch. */
  readonly batch?: true | undefined;
}

/** What the API's refusals have told us about one model. */
export interface Learned {
  readonly model: string;
  readonly window?: number | undefined;
  readonly maxBytes?: number | undefined;
  readonly maxMedia?: number | undefined;
  /** A wording that experiments showed to mean "too much", and the smallest history that drew it. */
  readonly tooMuch?: { readonly wording: string; readonly bytes: number } | undefined;
  readonly cannotCompact?: true | undefined;
}

export interface Backoff {
  readonly until: number;
  readonly failures: number;
  /** What started the back-off. After an `account` failure, sweeps do not wait for it. */
  readonly cause: "billed" | "error" | "account" | "undo";
  /** Until then even an overflowing turn may not try: the failure was paid for, or the API asked us to wait. */
  readonly firmUntil: number;
}

/** How to ask next time, after the summarizer gave no summary. */
export interface Remedy {
  readonly maxTokens?: number | undefined;
  readonly forbidTools?: true | undefined;
  /** The most to send in one summary, as estimated. */
  readonly budget?: Size | undefined;
  /** A batch refused its summary. Only a direct request can be diagnosed. */
  readonly unbatched?: true | undefined;
}

import type { ToolCall, Message } from "../history/row.ts";
import type { BeforeRequest, ClientSource, Metadata } from "../anthropic/client.ts";
import type { DatabaseSource, HostTransaction } from "../storage/sources.ts";
import type { Decision } from "../turn/rules/decisions.ts";
import type { Params } from "./params.ts";
import type { WhenBusy } from "../turn/turn-call.ts";

/** When this returns true for a tool call, the call is left pending and the turn ends. */
export type NeedsApproval = (call: ToolCall) => boolean | Promise<boolean>;

export interface CompactionOptions {
  /** The size at which a conversation is due. Default 100,000, or 70% of the model's window if that is less. */
  atTokens?: number | undefined;
  /** How many of the newest turns stay verbatim, as far as they fit in half of `atTokens`. Default 2. */
  keepTurns?: number | undefined;
  /** Replaces the API's own summarization prompt. */
  instructions?: string | undefined;
  /**
   * Default true. With false, compaction happens only in `compact()`, in sweeps, and when a turn would
   * overflow.
   */
  auto?: boolean | undefined;
}

export interface StoreOptions {
  /** A path, `":memory:"`, a `postgres://` URL, or your own better-sqlite3 `Database`, pg `Pool` or PGlite. */
  database: DatabaseSource;
  /** Without one, the store reads and appends, and calls that need the API throw `no_client`. */
  client?: ClientSource | undefined;
  params?: Params | undefined;
  compaction?: CompactionOptions | undefined;
  /** For a SQLite file that we open: `"full"` (default) survives power loss; `"normal"`, a process crash. */
  durability?: "full" | "normal" | undefined;
  /** `"migrate"` (default) creates and upgrades the tables; `"verify"` only checks them. */
  schema?: "migrate" | "verify" | undefined;
  /** How long a dead process's turn or compaction keeps others out. Default 15,000. */
  leaseMs?: number | undefined;
  /** How long a call waits for a running turn, a lock or a connection. Default 60,000. */
  waitMs?: number | undefined;
  /** `"apply"` (default), or `"keep"`: existing conversations keep the `system` and `tools` that they have. */
  onSettingsChange?: "apply" | "keep" | undefined;
  /** For tests: the time in milliseconds, in place of the database's. Leases and back-off go by it. */
  clock?: (() => number) | undefined;
  beforeRequest?: BeforeRequest | undefined;
  needsApproval?: NeedsApproval | undefined;
}

export interface ConversationOptions {
  /** Merged over the store's, one level deep. */
  params?: Params | undefined;
  compaction?: CompactionOptions | undefined;
  /** Stored when the conversation is created. */
  metadata?: Metadata | undefined;
  /** Who owns it and pays. The handle reaches the conversation only if it is this account's. */
  account?: string | undefined;
  /** A second owner, inside the account. It is checked in the same way. */
  user?: string | undefined;
  needsApproval?: NeedsApproval | undefined;
}

export interface SendOptions<P extends Params = Params> {
  /** Makes a retry safe: a finished turn's reply comes back, and an unfinished turn is resumed. */
  key?: string | undefined;
  /** For this turn only, except what summaries depend on, such as `model`, `system` and `tools`. */
  params?: P | undefined;
  /** Stored with the input. */
  metadata?: Metadata | undefined;
  /** Your own id for the input, by which `transcript()` can find it. */
  messageId?: string | undefined;
  /** Repeats the input after each compaction, attachments included. */
  pin?: boolean | undefined;
  /** Sets aside the rows from this seq on: with an input, an edit; without, a regeneration. A failure restores them. */
  replaceFrom?: number | undefined;
  /** Messages to store ahead of the input, as part of the turn: a failure takes them back too. Not with `key`. */
  precededBy?: readonly Message[] | undefined;
  /** Replaces the handle's or the store's. */
  needsApproval?: NeedsApproval | undefined;
  /** Approves or denies pending calls, by id. */
  decisions?: Record<string, Decision> | ReadonlyMap<string, Decision> | undefined;
  /** The most replies to ask for. Default 1,000. */
  maxIterations?: number | undefined;
  /**
   * If a turn is running: `"wait"` for it (default), `"steer"` it with this input, `"interrupt"` it, or
   * `"reject"` with `busy`.
   */
  whenBusy?: WhenBusy | undefined;
  /** Throws `seq_conflict` unless the conversation ends at this seq; 0 for an empty one. */
  expectSeq?: number | undefined;
  signal?: AbortSignal | undefined;
}

export interface EnqueueOptions {
  /** Makes a retry safe: it resolves to the same turn. */
  key?: string | undefined;
  /** Stored with the input. */
  metadata?: Metadata | undefined;
  /** Your own id for the input, by which `transcript()` can find it. */
  messageId?: string | undefined;
  /** Default true. With false, the input is only added to the history. */
  reply?: boolean | undefined;
  /** Your own open transaction. The input is queued if that commits, and only then. */
  tx?: HostTransaction | undefined;
}

export interface AppendOptions {
  /** Makes a retry safe: the same messages under the same key are stored once. */
  key?: string | undefined;
  /** Throws `seq_conflict` unless the conversation ends at this seq; 0 for an empty one. */
  expectSeq?: number | undefined;
  /** Stored with each message. */
  metadata?: Metadata | undefined;
  /** Repeats the user messages among these after each compaction, attachments included. */
  pin?: boolean | undefined;
}

export interface CompactOptions {
  /** Default 0: everything is summarized. */
  keepTurns?: number | undefined;
  instructions?: string | undefined;
  /** Says what would be sent, and neither calls nor writes. */
  dryRun?: boolean | undefined;
  signal?: AbortSignal | undefined;
}

export interface CloseOptions {
  /** After this long, running turns and summaries are stopped. By default they are waited for. */
  timeoutMs?: number | undefined;
}

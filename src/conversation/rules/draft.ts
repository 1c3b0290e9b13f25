import { deriveHistory, extendHistory, type History } from "../../history/history.ts";
import type { Incoming } from "./incoming.ts";
import { SUMMARY_SEQ, NO_FLAGS, type Row } from "../../history/row.ts";
import type { StoredSettings } from "../../history/settings.ts";
import { estimate, estimateEntries, minus, NO_SIZE, plus, type Size } from "../../history/size.ts";
import type { ArchiveReason, ConversationRecord, MessageRecord, Write } from "../../storage/records.ts";
import type { Notice } from "./notices.ts";
import type { Snapshot, State } from "./snapshot.ts";
import { replyJson, type RequestOrigin } from "./stored-reply.ts";

/** A message with the columns that go beside it. */
export interface NewRow extends Incoming {
  readonly key?: string | undefined;
  readonly turnId?: string | undefined;
  readonly messageId?: string | undefined;
  readonly metadata?: string | undefined;
  readonly origin?: RequestOrigin | undefined;
  /** Only for a row that was first written somewhere else. */
  readonly seq?: number | undefined;
  readonly createdAt?: number | undefined;
}

export interface ArchiveOptions {
  readonly compactionId?: string | null;
  readonly keepCopies?: boolean;
}

/**
 * A snapshot being changed. A transition calls these methods; they keep rows, history and size in step
 * and collect the writes. Nothing is stored until the draft is committed, so a throw leaves no trace.
 */
export class Draft {
  readonly id: string;
  readonly base: Snapshot;
  /** The database's clock. */
  readonly now: number;
  readonly writes: Write[] = [];
  readonly notices: Notice[] = [];

  state: State;
  settings: StoredSettings | undefined;
  rows: readonly Row[];
  history: History;
  size: Size;
  lastSeq: number;
  metadata: string | null;
  account: string | null;
  user: string | null;
  /** Whether the history changed in any way other than by growing at the end. */
  reshaped = false;
  /** For an import: its archive, and the times that it had where it came from. */
  bulk: Iterable<Write> | undefined;
  times: Pick<ConversationRecord, "createdAt" | "updatedAt"> | undefined;

  constructor(base: Snapshot, now: number) {
    const { conversation } = base;
    this.id = base.id;
    this.base = base;
    this.now = now;
    this.state = base.state;
    this.settings = base.settings;
    this.rows = base.rows;
    this.history = base.history;
    this.size = sizeOf(base);
    this.lastSeq = conversation?.lastSeq ?? 0;
    this.metadata = conversation?.metadata ?? null;
    this.account = conversation?.account ?? null;
    this.user = conversation?.user ?? null;
  }

  get exists(): boolean {
    return this.base.conversation !== undefined;
  }

  get changed(): boolean {
    const { conversation, state } = this.base;
    if (this.writes.length > 0 || this.state !== state) return true;
    return (
      this.metadata !== (conversation?.metadata ?? null) ||
      this.account !== (conversation?.account ?? null) ||
      this.user !== (conversation?.user ?? null)
    );
  }

  patch(changes: State): void {
    this.state = { ...this.state, ...changes };
    if ("thinkingFloor" in changes || "withheld" in changes) this.replaceRows(this.rows);
  }

  /** Makes the draft commit, even if nothing else changes. */
  touch(): void {
    this.patch({});
  }

  useSettings(settings: StoredSettings): void {
    if (settings.hash === this.settings?.hash) return;
    this.size = plus(minus(this.size, this.settings?.preambleSize ?? NO_SIZE), settings.preambleSize);
    this.settings = settings;
    this.writes.push({ kind: "settings", hash: settings.hash, json: settings.json });
  }

  /** Adds rows at the end, and returns the last seq. */
  insert(added: readonly NewRow[], check?: (before: History, row: Row) => void): number {
    if (added.length === 0) return this.lastSeq;
    const firstSeq = this.lastSeq + 1;
    const rows = added.map((row, index) => toRow(row.seq ?? firstSeq + index, row));
    this.history = extendHistory(this.history, rows, this.state, check);
    if (this.history.thinkingUnbound && !this.state.staleThinking) this.patch({ staleThinking: "withheld" });
    this.rows = this.rows.concat(rows);
    this.lastSeq = rows.at(-1)!.seq;
    for (const { message } of rows) this.size = plus(this.size, estimate(message));
    this.writes.push({
      kind: "insert",
      records: added.map((row, index) => toRecord(rows[index]!.seq, row, this.now)),
    });
    return this.lastSeq;
  }

  /** Puts a summary at position zero, which must be free. */
  insertSummary(summary: Incoming): void {
    this.replaceRows([toRow(SUMMARY_SEQ, summary), ...this.rows]);
    this.size = plus(this.size, estimate(summary.message));
    this.writes.push({ kind: "insert", records: [toRecord(SUMMARY_SEQ, summary, this.now)] });
  }

  /** Moves a range of live rows to the archive. Repeated copies are only deleted, unless they may be wanted back. */
  archive(
    from: number,
    through: number,
    reason: ArchiveReason,
    { compactionId = null, keepCopies = false }: ArchiveOptions = {},
  ): void {
    const kept: Row[] = [];
    for (const row of this.rows) {
      if (row.seq < from || row.seq > through) kept.push(row);
      else if (reason !== "summarized") this.size = minus(this.size, estimate(row.message));
    }
    if (kept.length === this.rows.length) return;
    const except = this.rows
      .filter(({ seq, flags }) => flags.restates && !keepCopies && seq >= from && seq <= through)
      .map((row) => row.seq);
    if (except.length > 0) this.patch({ gaps: (this.state.gaps ?? 0) + except.length });
    this.replaceRows(kept);
    this.writes.push({ kind: "archive", from, through, reason, compactionId, atSeq: this.lastSeq, except });
  }

  /** Moves rows back from the archive: summarized ones before the live rows, or rewound ones after them. */
  restore(rows: readonly Row[], leftAtSeq: number | null = null): void {
    if (rows.length === 0) return;
    this.replaceRows(leftAtSeq === null ? rows.concat(this.rows) : this.rows.concat(rows));
    this.writes.push({ kind: "restore", from: rows[0]!.seq, through: rows.at(-1)!.seq, leftAtSeq });
  }

  replaceRows(rows: readonly Row[]): void {
    this.rows = rows;
    this.history = deriveHistory(rows, this.state);
    this.reshaped = true;
  }

  /** After a swap, an undo or a rewind, every figure that the API has reported describes another history. */
  remeasure(): void {
    const { entries, deferred } = this.history;
    this.size = plus(this.settings?.preambleSize ?? NO_SIZE, estimateEntries([...entries, ...deferred]));
    this.patch({ reshapedAtSeq: this.lastSeq });
  }
}

export function sizeOf({ conversation, state }: Pick<Snapshot, "conversation" | "state">): Size {
  return {
    tokens: conversation?.contextTokens ?? 0,
    bytes: conversation?.contextBytes ?? 0,
    media: state.media ?? 0,
  };
}

export function toRecord(seq: number, row: NewRow, now: number): MessageRecord {
  return {
    seq,
    role: row.message.role,
    content: row.content,
    extra: row.extra,
    flags: row.flags === NO_FLAGS ? null : JSON.stringify(row.flags),
    reply: row.envelope ? replyJson({ envelope: row.envelope, origin: row.origin }) : null,
    key: row.key ?? null,
    turnId: row.turnId ?? null,
    messageId: row.messageId ?? null,
    metadata: row.metadata ?? null,
    createdAt: row.createdAt ?? now,
  };
}

function toRow(seq: number, { message, flags, content, extra }: Incoming): Row {
  return { seq, message, flags, length: (content?.length ?? 0) + (extra?.length ?? 0) };
}

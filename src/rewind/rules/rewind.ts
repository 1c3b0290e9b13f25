import { TidemarkError } from "../../errors.ts";
import { copyMessage, withFlags, type Incoming } from "../../conversation/rules/incoming.ts";
import { claimCallIds } from "../../conversation/rules/pairing.ts";
import { SUMMARY_SEQ, coverageOf, type Coverage, type Message, type Row } from "../../history/row.ts";
import type { CompactionRecord } from "../../storage/records.ts";
import type { ArchiveOptions, Draft } from "../../conversation/rules/draft.ts";
import { backOff } from "../../compaction/rules/back-off.ts";
import {
  setAsideFrom,
  updateLedgerEntry,
  voidCompactionFrom,
  type LedgerCoverage,
} from "../../compaction/rules/ledger.ts";
import type { Compaction } from "../../conversation/rules/notices.ts";
import { invalidateThinking } from "../../conversation/rules/thinking.ts";

/** What it takes to go back past one or more swaps, read from the ledger and the archive. */
export interface RestorePlan {
  /** Newest first. */
  readonly undone: readonly CompactionRecord[];
  /** The earlier summary that goes back to seq 0, if there was one. */
  readonly summary: Incoming | undefined;
  /** The summarized rows that return. */
  readonly rows: readonly Row[];
}

/** Whether a summary is still valid once the conversation is rewound to `seq`. */
export function survivesRewind(
  { watermark, lastRole }: Pick<Coverage, "watermark" | "lastRole">,
  seq: number,
): boolean {
  // An input that is about to be answered again should be read as it was written, not as summarized.
  return watermark < seq || watermark === 0 || (watermark === seq && lastRole === "assistant");
}

export function coverageIn(record: CompactionRecord): LedgerCoverage {
  return JSON.parse(record.coverage!) as LedgerCoverage;
}

/** Rebuilds the summary's row from the ledger. `messages` holds its persistent messages, by seq. */
export function summaryRowFrom(record: CompactionRecord, messages: ReadonlyMap<number, Message>): Incoming {
  const covers = coverageIn(record);
  const standing = covers.standing.flatMap((seq) =>
    messages.has(seq) ? { seq, message: messages.get(seq)! } : [],
  );
  return withFlags(copyMessage(JSON.parse(record.block!) as Message), { covers: { ...covers, standing } });
}

/** Sets aside every row after `seq`. `plan` is needed if that is below the watermark. */
export function rewind(
  draft: Draft,
  seq: number,
  plan: RestorePlan | undefined,
  options?: ArchiveOptions,
): void {
  if (!plan && (draft.rows.at(-1)?.seq ?? 0) <= seq) return;
  setAsideFrom(draft, seq + 1, "rewound", options);
  if (plan) {
    draft.writes.push({ kind: "discard", after: seq, atSeq: draft.lastSeq });
    goBack(draft, plan);
  }
  if ((draft.state.prunedThrough ?? 0) > seq) draft.patch({ prunedThrough: seq });
  finishRewind(draft);
}

export function undoCompactions(draft: Draft, plan: RestorePlan): Compaction[] {
  const compactions = goBack(draft, plan);
  sendThinkingOfLoop(draft);
  draft.remeasure();
  return compactions;
}

export function undoCompaction(draft: Draft, plan: RestorePlan): Compaction {
  const [compaction] = undoCompactions(draft, plan);
  // It is over its threshold again, and would be compacted at the next write.
  draft.patch({ backoff: backOff(draft.state, draft.now, "undo") });
  return compaction!;
}

/** The last step of a rewind, and of a fork. */
export function finishRewind(draft: Draft): void {
  sendThinkingOfLoop(draft);
  draft.remeasure();
  draft.patch({ exhaustedAtSeq: undefined });
}

export function assertNotPruned({ state }: Pick<Draft, "state">, afterSeq: number, throughSeq: number): void {
  const { prunedThrough = 0 } = state;
  if (prunedThrough <= afterSeq || throughSeq <= afterSeq) return;
  throw new TidemarkError(
    "pruned",
    `This needs the original messages from seq ${afterSeq + 1} on, and prune() has removed those up to ${prunedThrough}.`,
    { details: { prunedThrough } },
  );
}

/** The history may now end in a tool loop. The API needs that reply's thinking, even if we had stopped sending it. */
function sendThinkingOfLoop(draft: Draft): void {
  const lastReplySeq =
    draft.history.entries.findLast(({ message }) => message.role === "assistant")?.seq ?? 0;
  if (draft.history.inToolLoop && lastReplySeq <= (draft.state.thinkingFloor ?? 0)) {
    draft.patch({ thinkingFloor: undefined });
    invalidateThinking(draft, "undo");
  }
}

function goBack(draft: Draft, { undone, summary, rows }: RestorePlan): Compaction[] {
  voidCompactionFrom(draft, SUMMARY_SEQ);
  // Drop the repeated copies. Their originals are live again, or will be repeated with the next request.
  for (const { seq } of draft.rows.filter((row) => row.flags.restates)) draft.archive(seq, seq, "rewound");
  if (coverageOf(draft.rows)) draft.archive(SUMMARY_SEQ, SUMMARY_SEQ, "rewound");
  draft.restore(rows);
  if (summary) draft.insertSummary(summary);

  // An id may be used again once its first use has been summarized, but no request can hold both.
  const used = new Set<string>();
  for (const { seq, message } of draft.rows) {
    claimCallIds(used, message, `With the summarized rows back, the message at seq ${seq}`);
  }
  invalidateThinking(draft, "undo");
  draft.patch({ exhaustedAtSeq: undefined });
  return undone.map((record) =>
    updateLedgerEntry(draft, record, { status: "undone", undoneAtSeq: draft.lastSeq }),
  );
}

import { SUMMARY_SEQ, coverageOf, tipSeq } from "../history/row.ts";
import type { StoredSettings } from "../history/settings.ts";
import { share } from "../history/size.ts";
import { parseMetadata, type Metadata } from "../anthropic/client.ts";
import type { CompactionStatus, ConversationRecord } from "../storage/records.ts";
import { thresholdOf } from "../compaction/rules/due.ts";
import { sizeOf } from "../conversation/rules/draft.ts";
import type { Snapshot, State } from "../conversation/rules/snapshot.ts";
import { holdsTurn } from "../turn/rules/turn-lease.ts";
import { isPending, openCalls } from "../turn/rules/pending.ts";

/** What is known from the conversation row alone, without reading any message. */
export interface ConversationInfo {
  id: string;
  metadata: Metadata;
  account: string | null;
  user: string | null;
  model: string | null;
  /** The size of the next request: the last reply's usage, plus an estimate for the rows since. */
  contextTokens: number;
  contextBytes: number;
  /** The size at which it is due; null without stored settings. */
  atTokens: number | null;
  /** Whether it has reached that size. */
  due: boolean;
  turnRunning: boolean;
  /** Its turn lost its process, and can be resumed. */
  turnInterrupted: boolean;
  compacting: boolean;
  /** Until when automatic compaction is held back. */
  backoffUntil: Date | null;
  lastCompaction: { status: CompactionStatus; at: Date } | null;
  createdAt: Date | null;
  /** When its newest message was written. */
  updatedAt: Date | null;
  /** Only from `list({ preview: true })`: the start of its last text. Null if its newest messages have none. */
  preview?: string | null;
}

export interface Status extends ConversationInfo {
  /** False until the first write. */
  exists: boolean;
  /** The seq of its newest message, which is what `expectSeq` is compared with. */
  seq: number;
  /** The last seq that the summary stands in for; 0 if there is none. */
  watermark: number;
  /** Live rows, apart from the summary. */
  liveMessages: number;
  pendingCalls: number;
}

export function toInfo(
  {
    id,
    conversation,
    state,
    settings,
  }: {
    id: string;
    conversation: ConversationRecord | undefined;
    state: State;
    settings: StoredSettings | undefined;
  },
  now: number,
): ConversationInfo {
  const size = sizeOf({ conversation, state });
  const threshold = settings && thresholdOf(state, settings);
  const { compactionLease: lease, backoff, lastAttempt } = state;
  const turnRunning = conversation !== undefined && holdsTurn(conversation, now);
  return {
    id,
    metadata: parseMetadata(conversation?.metadata ?? null),
    account: conversation?.account ?? null,
    user: conversation?.user ?? null,
    model: settings?.params.model ?? null,
    contextTokens: size.tokens,
    contextBytes: size.bytes,
    atTokens: threshold?.tokens ?? null,
    due: threshold !== undefined && share(size, threshold) >= 1,
    turnRunning,
    turnInterrupted: state.turn !== undefined && !turnRunning,
    compacting: lease !== undefined && lease.expiresAt > now,
    backoffUntil: backoff && backoff.until > now ? new Date(backoff.until) : null,
    lastCompaction: lastAttempt ? { status: lastAttempt.status, at: new Date(lastAttempt.at) } : null,
    createdAt: conversation ? new Date(conversation.createdAt) : null,
    updatedAt: conversation ? new Date(conversation.updatedAt) : null,
  };
}

export function toStatus(snapshot: Snapshot, now: number): Status {
  const { conversation, rows } = snapshot;
  return {
    ...toInfo(snapshot, now),
    exists: conversation !== undefined,
    seq: tipSeq(rows),
    watermark: coverageOf(rows)?.watermark ?? 0,
    liveMessages: rows.length - (rows[0]?.seq === SUMMARY_SEQ ? 1 : 0),
    pendingCalls: openCalls(snapshot, now).filter(isPending).length,
  };
}

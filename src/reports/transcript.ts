import type { BetaStopReason, BetaUsage } from "@anthropic-ai/sdk/resources/beta/messages/messages";
import type { Message } from "../history/row.ts";
import { contextTokensAfter } from "../billing/rules/tokens.ts";
import { parseMetadata, type Metadata } from "../anthropic/client.ts";
import { parseFlags, parseMessage } from "../conversation/codec.ts";
import { selectConversation } from "../storage/queries/conversations.ts";
import { scanRows, selectRows } from "../storage/queries/transcript.ts";
import type { ArchiveReason, TranscriptRecord } from "../storage/records.ts";
import type { Sql } from "../storage/storage.ts";
import { parseReply } from "../conversation/rules/stored-reply.ts";

export interface TranscriptOptions {
  after?: number | undefined;
  before?: number | undefined;
  limit?: number | undefined;
  order?: "asc" | "desc" | undefined;
  /** Only the messages that were given this id. It is found by an index. */
  messageId?: string | undefined;
  /** Adds the rows that were set aside. */
  include?: readonly ("rewound" | "failed")[] | undefined;
}

export interface TranscriptEntry {
  seq: number;
  /** Exactly as it was given. */
  message: Message;
  state: "live" | ArchiveReason;
  metadata: Metadata | null;
  /** The turn that wrote it; null for a message that was appended, or stored by 0.1.0. */
  turnId: string | null;
  /** Present if the application gave it an id. */
  messageId?: string;
  /** On a reply that left calls pending: the ids of those that awaited approval. */
  awaitsApproval?: readonly string[];
  /** On a row of results that are denials: the reason for each, by call id. */
  denied?: Readonly<Record<string, string>>;
  /** These three are null unless it is a reply that came with them. */
  stopReason: BetaStopReason | null;
  model: string | null;
  usage: BetaUsage | null;
  /** For a reply: the size of the conversation after it, as its usage reported. */
  contextTokens: number | null;
  createdAt: Date;
}

export async function readTranscript(
  db: Sql,
  id: string,
  options: TranscriptOptions,
  isWanted: (record: TranscriptRecord) => boolean = () => true,
): Promise<TranscriptEntry[]> {
  const { limit = Infinity, ...query } = options;
  const entries: TranscriptEntry[] = [];
  if (limit === 0) return entries;
  for await (const page of scanRows(db, id, query, limit)) {
    for (const record of page) {
      if (parseFlags(record.flags).restates || !isWanted(record)) continue;
      if (entries.push(toEntry(record)) === limit) return entries;
    }
  }
  return entries;
}

export interface TimelinePoint {
  seq: number;
  contextTokens: number;
}

/** Samples by seq, so that its cost does not grow with the conversation. */
export async function readTimeline(db: Sql, id: string, points: number): Promise<TimelinePoint[]> {
  const lastSeq = (await selectConversation(db, id))?.lastSeq ?? 0;
  const step = Math.ceil(lastSeq / points);
  // Counted back from the newest row. Of any three in a row, one is nearly always a reply.
  const ends = Array.from(
    { length: step && Math.ceil(lastSeq / step) },
    (_, index) => lastSeq - index * step,
  );
  const seqs = ends.flatMap((end) => [end, end - 1, end - 2].slice(0, step));
  const replies =
    seqs.length > 0 ? await selectRows(db, id, { seqs, role: "assistant", limit: seqs.length }) : [];

  const samples = new Map<number, TimelinePoint>();
  for (const { seq, contextTokens } of replies.map(toEntry)) {
    if (contextTokens !== null) samples.set(Math.floor((lastSeq - seq) / step), { seq, contextTokens });
  }
  return [...samples.values()];
}

export function toEntry(record: TranscriptRecord): TranscriptEntry {
  const message = parseMessage(record);
  const { usage, model, stop_reason: stopReason } = parseReply(record.reply).envelope ?? {};
  const { awaitsApproval, denied } = parseFlags(record.flags);
  return {
    seq: record.seq,
    message,
    turnId: record.turnId,
    ...(record.messageId !== null && { messageId: record.messageId }),
    ...(awaitsApproval && { awaitsApproval }),
    ...(denied && { denied }),
    stopReason: stopReason ?? null,
    model: model ?? null,
    usage: usage ?? null,
    contextTokens: (usage && contextTokensAfter(message, usage)) ?? null,
    state: record.reason ?? "live",
    metadata: record.metadata === null ? null : parseMetadata(record.metadata),
    createdAt: new Date(record.createdAt),
  };
}

import type { Message } from "../history/row.ts";
import { parseMetadata, type Metadata } from "../runtime/client.ts";
import { parseMarks, parseMessage } from "../runtime/codec.ts";
import { scanRows } from "../storage/queries/transcript.ts";
import type { ArchiveReason, TranscriptRecord } from "../storage/records.ts";
import type { Sql } from "../storage/storage.ts";
import type { TranscriptOptions } from "./options.ts";

export interface TranscriptEntry {
  seq: number;
  /** Exactly as it was given. */
  message: Message;
  state: "live" | ArchiveReason;
  metadata: Metadata | null;
  createdAt: Date;
}

export async function readTranscript(
  db: Sql,
  id: string,
  options: TranscriptOptions,
): Promise<TranscriptEntry[]> {
  const { limit = Infinity, ...query } = options;
  const entries: TranscriptEntry[] = [];
  if (limit === 0) return entries;
  for await (const page of scanRows(db, id, query, limit)) {
    for (const record of page) {
      if (!parseMarks(record.marks).restates && entries.push(toEntry(record)) === limit) return entries;
    }
  }
  return entries;
}

export function toEntry(record: TranscriptRecord): TranscriptEntry {
  return {
    seq: record.seq,
    message: parseMessage(record),
    state: record.reason ?? "live",
    metadata: record.metadata === null ? null : parseMetadata(record.metadata),
    createdAt: new Date(record.createdAt),
  };
}

import { TidemarkError } from "../errors.ts";
import type { DroppedMedia } from "../compaction/rules/dropped-media.ts";
import type { RequestParams } from "../history/settings.ts";
import { parseFlags } from "../conversation/codec.ts";
import type { Committer } from "../conversation/committer.ts";
import type { WithheldContent } from "../history/withheld.ts";
import { selectCompactions } from "../storage/queries/ledger.ts";
import { selectRow } from "../storage/queries/transcript.ts";
import type { CompactionRecord, TranscriptRecord } from "../storage/records.ts";
import { parseReply } from "../conversation/rules/stored-reply.ts";
import { toCompaction, type Compaction } from "../conversation/rules/notices.ts";
import { coverageIn } from "../rewind/rules/rewind.ts";
import { readTranscript, toEntry, type TranscriptEntry, type TranscriptOptions } from "./transcript.ts";

/** What the model saw when it wrote a reply. */
export interface Explanation {
  reply: TranscriptEntry;
  /** The summary that stood in for every row up to its watermark; null if there was none. */
  compaction: Compaction | null;
  /** The rows after that, which it read verbatim. Any that have since been pruned are missing. */
  messages: TranscriptEntry[];
  /**
   * The seqs of the persistent messages (summarized instructions and pins) that the model got as repeated
   * copies.
   */
  restated: number[];
  /** The stored settings; null for a reply that was appended without its usage, or across a swap. */
  params: Partial<RequestParams> | null;
  /** Attachments that it could no longer see. */
  droppedMedia: DroppedMedia[];
  /** Thinking up to this seq was left out; 0 if none was. */
  thinkingFloor: number;
  /** What the request went without. `messages` shows it all the same. */
  withheld: readonly WithheldContent[];
}

/** Pages the verbatim rows. */
export type ExplainOptions = Omit<TranscriptOptions, "include" | "messageId">;

const EVERY_ROW = ["rewound", "failed"] as const;

export async function explain(
  committer: Committer,
  id: string,
  seq: number,
  page: ExplainOptions,
): Promise<Explanation> {
  const { db } = committer;
  const record = await selectRow(db, id, seq);
  if (record?.role !== "assistant") {
    const found = record ? `is a ${record.role} message` : "does not exist";
    throw new TidemarkError(
      "not_found",
      `The row at seq ${seq} ${found}. explain() takes the seq of a reply.`,
    );
  }
  const { origin } = parseReply(record.reply);
  const ledger = await selectCompactions(db, id);
  const inForce = ledger.filter((entry) => wasInForce(entry, seq));
  // A swap can land between a request and its reply, so what the request recorded comes first.
  const leading = origin ? ledger.find((entry) => entry.id === origin.compactionId) : inForce.at(-1);
  const compactions = inForce
    .filter((entry) => entry.attempt < (leading?.attempt ?? 0))
    .concat(leading ?? []);

  const range = {
    after: Math.max(page.after ?? 0, leading?.watermark ?? 0),
    before: Math.min(page.before ?? seq, seq),
  };
  const wasSent = ({ reason, leftAtSeq, flags }: TranscriptRecord): boolean =>
    (reason === null || reason === "summarized" || leftAtSeq! >= seq) &&
    parseFlags(flags).stop !== "discarded";
  const messages = await readTranscript(db, id, { ...page, ...range, include: EVERY_ROW }, wasSent);
  const settings = origin?.settingsHash ? await committer.settings(origin.settingsHash) : undefined;
  return {
    reply: toEntry(record),
    compaction: leading ? toCompaction(id, leading) : null,
    messages,
    restated: leading ? [...coverageIn(leading).standing] : [],
    params: settings?.params ?? null,
    droppedMedia: compactions.flatMap((entry) => JSON.parse(entry.droppedMedia ?? "[]") as DroppedMedia[]),
    thinkingFloor: origin?.thinkingFloor ?? 0,
    withheld: origin?.withheld ?? [],
  };
}

function wasInForce({ swappedAtSeq, undoneAtSeq }: CompactionRecord, seq: number): boolean {
  return swappedAtSeq !== null && swappedAtSeq < seq && seq <= (undoneAtSeq ?? Infinity);
}

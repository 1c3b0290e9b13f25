import { notFound, TidemarkError } from "../errors.ts";
import { omit } from "../history/json.ts";
import { coverageOf } from "../history/row.ts";
import { parseMessage } from "../conversation/codec.ts";
import type { Committer } from "../conversation/committer.ts";
import { selectConversation, selectSettingsUsed } from "../storage/queries/conversations.ts";
import { selectCompactions } from "../storage/queries/ledger.ts";
import { scanRows } from "../storage/queries/transcript.ts";
import { scanTurns, selectInput } from "../storage/queries/turns.ts";
import { readBetweenEdits } from "../rewind/roll-back.ts";
import { scanUsage } from "../storage/queries/usage.ts";
import type {
  CompactionRecord,
  ConversationRecord,
  TranscriptRecord,
  TurnRecord,
} from "../storage/records.ts";
import type { Snapshot } from "../conversation/rules/snapshot.ts";
import { FORMAT_VERSION, type ExportRecord, type RecordOf } from "./records.ts";
import { selectQueue } from "../storage/queries/queue.ts";
import { parseInput } from "../turn/rules/queued-input.ts";
import { isForeign } from "../turn/rules/queued-turn.ts";
import { steeringOf } from "../turn/rules/steering.ts";
import { optionsOf } from "../turn/rules/turn-options.ts";
import type { NewRow } from "../conversation/rules/draft.ts";

/** Streams a conversation as of its start. For a fork, `through` leaves out later rows, and the bill. */
export async function* exportConversation(
  committer: Committer,
  id: string,
  through?: number,
): AsyncGenerator<ExportRecord> {
  const { db } = committer;
  // Read before the snapshot, so that a turn which starts between the two is not missed by both.
  const queued = through === undefined ? await selectQueue(db, id) : [];
  const snapshot = await readBetweenEdits(committer, id);
  const { conversation, state } = snapshot;
  if (!conversation) throw notFound(id);
  const queue = queued.filter(
    (turn) => !isForeign(turn, conversation) && steeringOf(state, turn.id)?.seq === undefined,
  );
  const queuedIds = new Set(queue.map((turn) => turn.id));
  yield toHeader(snapshot, conversation);

  for (const { hash, json } of await selectSettingsUsed(db, id)) {
    yield { ...parse<RecordOf<"settings">>(json), type: "settings", hash };
  }
  for (const record of await selectCompactions(db, id)) {
    if (record.attempt <= (state.lastAttempt?.attempt ?? 0)) yield toCompactionRecord(record);
  }
  const before = Math.min(conversation.lastSeq, through ?? Infinity) + 1;
  for await (const page of scanRows(db, id, { before, include: ["rewound", "failed"] })) {
    yield* page.map(toMessageRecord);
  }
  for await (const record of scanTurns(db, id)) {
    if (record.status === "queued") continue;
    // A queued turn that has started since is in neither the snapshot nor the queue any more.
    if (queuedIds.has(record.id)) throw changed();
    const hadBegun =
      record.startSeq < conversation.lastSeq ||
      record.id <= (state.lastTurnId ?? "") ||
      record.lastSeq === null;
    if (hadBegun) yield toTurnRecord(record, state.turn?.id, conversation);
  }
  for (const turn of queue) {
    const input = await selectInput(db, id, turn.id);
    if (input === null) throw changed();
    yield toQueuedRecord(turn, parseInput(input));
  }
  // No transaction can stay open while the reader takes its time, so the rows must be known not to have moved.
  if ((await selectConversation(db, id))?.epoch !== conversation.epoch) throw changed();

  for await (const { account, user, kind, model, requestId, usage, createdAt } of through === undefined
    ? scanUsage(db, id)
    : []) {
    yield {
      type: "usage",
      account,
      ...(user !== null && { user }),
      kind,
      model,
      requestId,
      usage: parse(usage),
      createdAt: toTime(createdAt),
    };
  }
  yield { type: "end" };
}

function changed(): TidemarkError {
  return new TidemarkError(
    "conversation_changed",
    "The conversation was compacted, rewound, pruned or deleted while it was being read, or its queue moved. Try again.",
  );
}

function toHeader({ state, rows }: Snapshot, conversation: ConversationRecord): RecordOf<"conversation"> {
  const { thinkingFloor, staleThinking, reshapedAtSeq, prunedThrough, unpinned, withheld, container } = state;
  return parse(
    JSON.stringify({
      type: "conversation",
      format: FORMAT_VERSION,
      id: conversation.id,
      metadata: parse(conversation.metadata),
      account: conversation.account,
      user: conversation.user ?? undefined,
      settings: conversation.settingsHash,
      lastSeq: conversation.lastSeq,
      contextTokens: conversation.contextTokens,
      createdAt: toTime(conversation.createdAt),
      updatedAt: toTime(conversation.updatedAt),
      state: { thinkingFloor, staleThinking, reshapedAtSeq, prunedThrough, unpinned, withheld, container },
      startedCalls: state.turn?.running ?? [],
      standing: coverageOf(rows)?.standing ?? [],
    }),
  );
}

function toCompactionRecord(record: CompactionRecord): RecordOf<"compaction"> {
  return {
    type: "compaction",
    ...omit(record, "attempt"),
    status: record.status === "running" ? "stale" : record.status,
    block: parse(record.block),
    coverage: parse(record.coverage),
    droppedMedia: parse(record.droppedMedia ?? "[]"),
    createdAt: toTime(record.createdAt),
    finishedAt: record.finishedAt === null ? null : toTime(record.finishedAt),
  };
}

/** No process runs a turn of the copy, so the one that was running when the export began is interrupted there. */
function toTurnRecord(
  {
    options: _options,
    replaced: _replaced,
    position: _position,
    account: _account,
    user: _user,
    status,
    ...record
  }: TurnRecord,
  runningId: string | undefined,
  { lastSeq, updatedAt }: ConversationRecord,
): RecordOf<"turn"> {
  const turn = {
    type: "turn" as const,
    ...record,
    status: record.id === runningId || status === "running" || status === "queued" ? "interrupted" : status,
    tipSeq: record.tipSeq ?? record.lastSeq,
    createdAt: toTime(record.createdAt),
    finishedAt: toTime(record.finishedAt ?? updatedAt),
  };
  return turnUpTo(turn, lastSeq);
}

function toQueuedRecord(
  turn: TurnRecord,
  { message, metadata, messageId, flags }: NewRow,
): RecordOf<"queued"> {
  const { id, key, fingerprint, position, createdAt } = turn;
  return {
    type: "queued",
    id,
    position: position!,
    message,
    metadata: parse(metadata ?? null),
    ...(messageId !== undefined && { messageId }),
    pinned: flags.pinned === true,
    options: omit(optionsOf(turn), "conversationMetadata") as RecordOf<"queued">["options"],
    key,
    fingerprint,
    createdAt: toTime(createdAt),
  };
}

/** A turn without the rows that come after `seq`. */
export function turnUpTo(turn: RecordOf<"turn">, seq: number): RecordOf<"turn"> {
  if ((turn.lastSeq ?? 0) <= seq) return turn;
  const inputSeq = (turn.inputSeq ?? Infinity) <= seq ? turn.inputSeq : null;
  return { ...turn, status: "interrupted", inputSeq, lastSeq: turn.startSeq < seq ? seq : null };
}

function toMessageRecord(record: TranscriptRecord): RecordOf<"message"> {
  const { seq, reason, metadata, compactionId, leftAtSeq, key, turnId, flags, reply } = record;
  return {
    type: "message",
    seq,
    state: reason ?? "live",
    message: parseMessage(record),
    metadata: parse(metadata),
    createdAt: toTime(record.createdAt),
    ...(compactionId !== null && { compactionId }),
    ...(leftAtSeq !== null && { leftAtSeq }),
    ...(turnId !== null && { turnId }),
    ...(record.messageId !== null && { messageId: record.messageId }),
    ...(key !== null && { key }),
    ...(flags !== null && { marks: parse(flags) }),
    ...(reply !== null && { reply: parse(reply) }),
  };
}

/** We wrote this JSON ourselves, in the shape that its field in the export has. */
function parse<T = never>(json: string | null): T {
  return JSON.parse(json ?? "null") as T;
}

function toTime(millis: number): string {
  return new Date(millis).toISOString();
}

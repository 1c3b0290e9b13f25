import { randomUUID } from "node:crypto";
import { TidemarkError } from "../errors.ts";
import { acceptStoredMessage, type Envelope, withFlags } from "../conversation/rules/incoming.ts";
import { capture } from "../history/json.ts";
import { NO_FLAGS, type RowFlags, type Message } from "../history/row.ts";
import { createSettings, type StoredSettings } from "../history/settings.ts";
import { LIMITS } from "../limits.ts";
import type { CompactionRecord, TranscriptRecord, Ownership } from "../storage/records.ts";
import { insertChecked, resultIds } from "../conversation/rules/append.ts";
import { toUsageRecord } from "../billing/rules/bills.ts";
import { toRecord, type Draft, type NewRow } from "../conversation/rules/draft.ts";
import { summaryRowFrom, coverageIn } from "../rewind/rules/rewind.ts";
import type { State } from "../conversation/rules/snapshot.ts";
import { answerLostCalls } from "../turn/rules/tool-results.ts";
import type { ExportRecord, RecordOf } from "./records.ts";
import { Spool } from "./spool.ts";
import { BLANK_TURN } from "../turn/rules/turn-record.ts";
import { inputJson } from "../turn/rules/queued-input.ts";
import { optionsJson, type TurnOptions } from "../turn/rules/turn-options.ts";

const ROWS_PER_WRITE = 200;
const LENGTH_PER_WRITE = 4 * 1024 * 1024;

/** Rebuilds a conversation from export records. Only its live rows are kept in memory. */
export class Restoration {
  readonly spool = new Spool();
  readonly #owner: Ownership;
  readonly #header: RecordOf<"conversation">;
  /** The ledger's ids are unique across conversations, so a copy needs its own. */
  readonly #newIds = new Map<string, string>();
  #turns: Pick<State, "lastTurnId" | "waitingTurnId"> = {};
  #seenTurns = { lastId: "", startSeq: 0 };
  readonly #queuedIds = new Set<string>();
  readonly #settings = new Map<string, StoredSettings>();
  readonly #ledger: CompactionRecord[] = [];
  readonly #persistent: Map<number, Message>;
  readonly #live: NewRow[] = [];
  #leading: { record: CompactionRecord; persistentSeqs: Set<number> } | undefined;
  #archived = { records: [] as TranscriptRecord[], length: 0 };
  #seen = { rows: 0, lastSeq: 0 };
  ended = false;

  /** The usage becomes that of the handle's owners too: a file cannot bill another. */
  constructor(header: RecordOf<"conversation">, owner: Ownership) {
    this.#owner = owner;
    this.#header = header;
    this.#persistent = new Map(
      header.standing.map(({ seq, message }) => [
        seq,
        acceptStoredMessage(message, "A persistent message").message,
      ]),
    );
  }

  add(record: ExportRecord): void {
    if (this.ended || record.type === "conversation") {
      throw invalid("An export holds one conversation, and this record lies outside it");
    }
    if (record.type === "settings") {
      this.#settings.set(record.hash, createSettings(record.params, record.policy));
    } else if (record.type === "compaction") this.#addCompaction(record);
    else if (record.type === "turn") this.#addTurn(record);
    else if (record.type === "queued") this.#addQueued(record);
    else if (record.type === "message") this.#addMessage(record);
    else if (record.type === "usage") this.#addUsage(record);
    else {
      this.#flushArchived();
      this.ended = true;
    }
  }

  /** Fills the draft of a conversation that does not exist yet. */
  applyTo(draft: Draft): void {
    const header = this.#header;
    draft.metadata = jsonOf(header.metadata);
    draft.account = header.account;
    draft.user = header.user ?? null;
    draft.bulk = this.spool;
    const current = this.#settings.get(header.settings ?? "");
    if (current) draft.useSettings(current);
    for (const { hash, json } of this.#settings.values()) {
      if (hash !== current?.hash) draft.writes.push({ kind: "settings", hash, json });
    }
    for (const record of this.#ledger) draft.writes.push({ kind: "openCompaction", record });

    const last = this.#ledger.at(-1);
    draft.patch({
      ...(header.state as State),
      withheld: header.state.withheld?.map((item) =>
        "compactionId" in item ? { ...item, compactionId: this.#newIds.get(item.compactionId) ?? "" } : item,
      ) as State["withheld"],
      ...this.#turns,
      gaps: header.lastSeq - this.#seen.rows,
      ...(last && {
        lastAttempt: { attempt: last.attempt, status: last.status, at: last.finishedAt ?? last.createdAt },
      }),
    });
    if (this.#leading) draft.insertSummary(summaryRowFrom(this.#leading.record, this.#persistent));
    insertChecked(draft, this.#live, ({ seq }) => `The message at seq ${seq}`);
    draft.lastSeq = header.lastSeq;
    draft.size = { ...draft.size, tokens: header.contextTokens };
    draft.times = { createdAt: Date.parse(header.createdAt), updatedAt: Date.parse(header.updatedAt) };
    answerLostCalls(draft, header.startedCalls);
  }

  #addCompaction({
    type: _,
    block,
    coverage,
    droppedMedia,
    createdAt,
    finishedAt,
    ...fields
  }: RecordOf<"compaction">): void {
    const isApplied = fields.status === "applied";
    if (this.#seen.rows > 0 || (isApplied && !(block && coverage))) {
      throw invalid("This compaction is out of place, or lacks its summary");
    }
    const id = randomUUID();
    this.#newIds.set(fields.id, id);
    const record = {
      ...fields,
      id,
      previousId: this.#newIds.get(fields.previousId ?? "") ?? null,
      attempt: this.#ledger.length + 1,
      block: block === null ? null : JSON.stringify(block),
      coverage: coverage && JSON.stringify({ ...coverage, compactionId: id }),
      droppedMedia: JSON.stringify(droppedMedia),
      createdAt: Date.parse(createdAt),
      finishedAt: finishedAt === null ? null : Date.parse(finishedAt),
    };
    this.#ledger.push(record);
    if (isApplied) this.#leading = { record, persistentSeqs: new Set(coverageIn(record).standing) };
  }

  #addTurn({ type: _, createdAt, finishedAt, ...fields }: RecordOf<"turn">): void {
    const { id, startSeq, status } = fields;
    if (id <= this.#seenTurns.lastId || this.#queuedIds.size > 0) throw invalid("This turn is out of order");
    // A turn that was queued may have begun after one with a later id.
    if (startSeq >= this.#seenTurns.startSeq) this.#turns = { ...this.#turns, lastTurnId: id };
    if (status === "waiting") this.#turns = { ...this.#turns, waitingTurnId: id };
    this.#seenTurns = { lastId: id, startSeq: Math.max(startSeq, this.#seenTurns.startSeq) };
    const times = { createdAt: Date.parse(createdAt), finishedAt: Date.parse(finishedAt) };
    this.spool.add({ kind: "openTurn", record: { ...BLANK_TURN, ...fields, ...times } }, 1000);
  }

  #addQueued({
    id,
    position,
    message,
    metadata,
    messageId,
    pinned,
    options,
    key,
    fingerprint,
    createdAt,
  }: RecordOf<"queued">): void {
    const accepted = acceptStoredMessage(message, "The queued message");
    if (accepted.message.role !== "user" || resultIds(accepted.message).length > 0) {
      throw invalid("A queued message must be the user's, and hold no tool results");
    }
    if (this.#queuedIds.has(id) || this.#queuedIds.add(id).size > LIMITS.queuedTurns) {
      throw invalid(`This queued turn is there twice, or comes after ${LIMITS.queuedTurns} others`);
    }
    const input = inputJson({
      ...(pinned ? withFlags(accepted, { pinned }) : accepted),
      metadata: jsonOf(metadata) ?? undefined,
      messageId,
    });
    const record = {
      id,
      position,
      key,
      fingerprint,
      input,
      options: optionsJson(options as TurnOptions),
      createdAt: Date.parse(createdAt),
    };
    this.spool.add({ kind: "openTurn", record: { ...BLANK_TURN, ...record } }, input.length + 1000);
  }

  #addMessage({
    seq,
    state,
    message,
    metadata,
    createdAt,
    key,
    turnId,
    messageId,
    marks: flags,
    reply,
    ...departure
  }: RecordOf<"message">): void {
    if (seq <= this.#seen.lastSeq || seq > this.#header.lastSeq) {
      throw invalid(`The message at seq ${seq} is out of order`);
    }
    const isCovered = seq <= (this.#leading?.record.watermark ?? 0);
    const compactionId = this.#newIds.get(departure.compactionId ?? "") ?? null;
    if (state === "live" ? isCovered : state === "summarized" && !(isCovered && compactionId)) {
      throw invalid(`The message at seq ${seq} is ${state}, which the ledger contradicts`);
    }
    this.#seen = { rows: this.#seen.rows + 1, lastSeq: seq };

    const accepted = acceptStoredMessage(message, "The message");
    const origin = reply?.basis && {
      ...reply.basis,
      compactionId: this.#newIds.get(reply.basis.compactionId ?? "") ?? null,
    };
    const row: NewRow = {
      ...accepted,
      ...(reply && { envelope: reply.envelope as unknown as Envelope, origin }),
      flags: flags || accepted.flags !== NO_FLAGS ? ({ ...flags, ...accepted.flags } as RowFlags) : NO_FLAGS,
      metadata: jsonOf(metadata) ?? undefined,
      createdAt: Date.parse(createdAt),
      seq,
      key,
      turnId,
      messageId,
    };
    if (this.#leading?.persistentSeqs.has(seq)) this.#persistent.set(seq, row.message);
    if (state === "live") return void this.#live.push(row);

    const archived = this.#archived;
    archived.records.push({
      ...toRecord(seq, row, 0),
      reason: state,
      compactionId,
      leftAtSeq: departure.leftAtSeq ?? seq,
    });
    archived.length += row.content?.length ?? 0;
    if (archived.records.length >= ROWS_PER_WRITE || archived.length >= LENGTH_PER_WRITE) {
      this.#flushArchived();
    }
  }

  #addUsage({ kind, model, usage, requestId, account, user, createdAt }: RecordOf<"usage">): void {
    const bill = { kind, requestId, envelope: { model, usage } as unknown as Envelope };
    const owner = { account: this.#owner.account ?? account, user: this.#owner.user ?? user ?? null };
    const record = toUsageRecord(bill, owner, Date.parse(createdAt));
    this.spool.add({ kind: "usage", record }, 2 * record.usage.length);
  }

  #flushArchived(): void {
    const { records, length } = this.#archived;
    if (records.length > 0) {
      this.spool.add({ kind: "insertArchived", records }, length + records.length * 500);
    }
    this.#archived = { records: [], length: 0 };
  }
}

export function invalid(problem: string): TidemarkError {
  return new TidemarkError("invalid_import", `${problem}. Nothing was imported.`);
}

export function jsonOf(metadata: object | null | undefined): string | null {
  return metadata ? capture(metadata, "`metadata`", "invalid_import", LIMITS.metadataBytes).json : null;
}

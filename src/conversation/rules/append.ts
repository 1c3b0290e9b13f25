import { TidemarkError } from "../../errors.ts";
import { copyMessage, withFlags, type Incoming } from "./incoming.ts";
import { assertFollows, callIds, claimCallIds, usedCallIds } from "./pairing.ts";
import {
  blocksOf,
  coverageOf,
  isSignedSummary,
  isThinking,
  isToolResult,
  tipSeq,
  type Message,
  type Row,
} from "../../history/row.ts";
import { malformed } from "./well-formed.ts";
import { recordBill, trustUsage } from "../../billing/rules/bills.ts";
import { adoptCodeSettings, adoptPolicy, type CodeSettings } from "./code-settings.ts";
import type { Draft, NewRow } from "./draft.ts";
import { withKey, type Key } from "./keys.ts";
import { ledgerCoverage, openLedgerEntry } from "../../compaction/rules/ledger.ts";
import { currentOrigin } from "../../turn/rules/prepare-request.ts";
import { noteContainer } from "../../turn/rules/container.ts";
import { invalidateThinking } from "./thinking.ts";
import { endWaitIfAnswered } from "../../turn/rules/turn-record.ts";
import { takeOverTurn } from "../../turn/rules/turn-lease.ts";

export interface Appended extends NewRow {
  readonly requestId?: string | null | undefined;
}

export interface AppendCall {
  readonly messages: readonly Appended[];
  readonly metadata: string | undefined;
  readonly key: Key | undefined;
  readonly expectSeq: number | undefined;
  /** Makes an id for the ledger, in case the first message holds a signed summary. */
  readonly newId: () => string;
  /** What errors call a message, where its index would mean nothing to the caller. */
  readonly subject?: string;
}

/** Adds a caller's messages, and returns the last seq. */
export function append(draft: Draft, codeSettings: CodeSettings, call: AppendCall): number {
  assertTip(draft, call.expectSeq);
  takeOverTurn(draft, draft.state.turn && call.messages.flatMap(({ message }) => resultIds(message)));
  adoptCodeSettings(draft, codeSettings);
  adoptPolicy(draft, codeSettings);

  // A reply's usage gives the current size only if its request was built after the last swap. We can be sure
  // of that only if a row has been written since.
  const builtOnThisHistory = draft.lastSeq > (draft.state.reshapedAtSeq ?? -1);
  const origin = builtOnThisHistory ? currentOrigin(draft) : undefined;
  const messages = withoutLeadingSummary(draft, call);
  if (breaksBoundary(draft, messages)) invalidateThinking(draft, "seam");

  const rows: NewRow[] = messages.map((message) => ({ metadata: call.metadata, origin, ...message }));
  if (call.key && rows[0]) rows[0] = withKey(rows[0], call.key, rows.length);
  const skipped = call.messages.length - messages.length;
  insertChecked(draft, rows, (_, index) => call.subject ?? subjectOf(index, call.messages.length), skipped);

  for (const { envelope, requestId = null } of messages) {
    if (!envelope) continue;
    if (envelope.usage) recordBill(draft, { kind: "turn", envelope, requestId });
    noteContainer(draft, envelope);
  }
  const newestReply = messages.findLastIndex((message) => message.envelope);
  if (newestReply >= 0 && builtOnThisHistory) {
    trustUsage(draft, messages[newestReply]!, messages.slice(newestReply + 1));
  }
  endWaitIfAnswered(draft);
  return draft.lastSeq;
}

export function subjectOf(index: number, count: number): string {
  return count === 1 ? "The message" : `messages[${index}]`;
}

/** Inserts messages from outside, refusing any that would make every later request invalid. */
export function insertChecked(
  draft: Draft,
  rows: readonly NewRow[],
  name: (row: Row, index: number) => string,
  firstIndex = 0,
): void {
  const existing = draft.rows;
  let usedIds: Set<string> | undefined;
  let index = firstIndex - 1;
  try {
    draft.insert(rows, (before, row) => {
      const { message } = row;
      const subject = name(row, ++index);
      if (blocksOf(message).some(isSignedSummary)) {
        const remedy = "One can only open an empty conversation; use compact() to summarize this one";
        throw malformed(subject, "holds a signed summary", remedy);
      }
      assertFollows(before, message, subject);
      if (callIds(message).length > 0) claimCallIds((usedIds ??= usedCallIds(existing)), message, subject);
    });
  } catch (error) {
    throw error instanceof TidemarkError
      ? new TidemarkError(error.code, error.message, { details: { ...error.details, index } })
      : error;
  }
}

export function assertTip(draft: Draft, expectSeq: number | undefined): void {
  if (expectSeq === undefined || expectSeq === tipSeq(draft.rows)) return;
  const seq = tipSeq(draft.rows);
  throw new TidemarkError(
    "seq_conflict",
    `The conversation ends at seq ${seq}, not ${expectSeq}. Read it again, then retry.`,
    { details: { seq } },
  );
}

/** A signed summary that opens an empty conversation becomes row 0. Returns what is left to insert. */
function withoutLeadingSummary(draft: Draft, { messages, newId }: AppendCall): readonly Appended[] {
  const [first, ...rest] = draft.rows.length === 0 ? messages : [];
  const [block, ...beside] = first ? blocksOf(first.message) : [];
  if (!first || !block || !isSignedSummary(block)) return messages;
  if (block.type !== "compaction" || !block.content) {
    throw malformed("The summary", "has a signature but no text", "Pass it whole, as the API sent it");
  }

  const message = { role: first.message.role, content: [block] } as Message;
  const compactionId = newId();
  const covers = {
    compactionId,
    watermark: 0,
    tipSeq: 0,
    lastRole: message.role,
    awaitsReply: false,
    standing: [],
  };
  const row = withFlags(copyMessage(message), { covers });
  draft.insertSummary(row);
  draft.remeasure();
  openLedgerEntry(draft, {
    id: compactionId,
    watermark: 0,
    trigger: "import",
    status: "applied",
    block: JSON.stringify(message),
    coverage: ledgerCoverage(covers),
    swappedAtSeq: draft.lastSeq,
    finishedAt: draft.now,
  });
  return beside.length === 0
    ? rest
    : [copyMessage({ ...first.message, content: beside } as Message), ...rest];
}

/**
 * The summary covered every row, so only now can we check that the next message lines up with the summary
 * boundary. If it does not, its thinking is invalid.
 */
function breaksBoundary(draft: Draft, messages: readonly Incoming[]): boolean {
  const covers = coverageOf(draft.rows);
  if (!covers?.watermark || draft.rows.length > 1) return false;
  const role = messages[0]?.message.role;
  const isBad = role === "system" || role === covers.lastRole;
  return isBad && messages.some(({ message }) => blocksOf(message).some(isThinking));
}

export function resultIds(message: Message): string[] {
  return blocksOf(message)
    .filter(isToolResult)
    .map((result) => result.tool_use_id);
}

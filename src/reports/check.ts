import { describe } from "../anthropic/rules/faults.ts";
import { EMPTY_HISTORY, extendHistory } from "../history/history.ts";
import { assertFollows, claimCallIds } from "../conversation/rules/pairing.ts";
import { SUMMARY_SEQ, coverageOf } from "../history/row.ts";
import { hasCode, TidemarkError } from "../errors.ts";
import { decodeRow } from "../conversation/codec.ts";
import type { Committer } from "../conversation/committer.ts";
import { selectStrayIds } from "../storage/queries/archive.ts";
import { scanConversations, selectConversation } from "../storage/queries/conversations.ts";
import { selectCompactions } from "../storage/queries/ledger.ts";
import { scanRows } from "../storage/queries/transcript.ts";
import { scanTurns } from "../storage/queries/turns.ts";
import type { CompactionRecord } from "../storage/records.ts";
import type { Sql } from "../storage/storage.ts";
import type { Snapshot } from "../conversation/rules/snapshot.ts";

/** A stored invariant that does not hold. Only a write from outside, or a fault of ours, can cause one. */
export interface CheckProblem {
  conversationId: string;
  message: string;
}

export interface CheckReport {
  conversations: number;
  problems: CheckProblem[];
}

export interface CheckOptions {
  signal?: AbortSignal | undefined;
  onProgress?: ((report: Readonly<CheckReport>) => unknown) | undefined;
}

export async function checkStore(
  committer: Committer,
  onStep: (report: CheckReport) => void,
): Promise<CheckReport> {
  const { db } = committer;
  const report: CheckReport = { conversations: 0, problems: [] };
  for await (const { id } of scanConversations(db, {}, "id")) {
    for (const message of await problemsAtRest(committer, id)) {
      report.problems.push({ conversationId: id, message });
    }
    report.conversations++;
    onStep(report);
  }
  for (const { id, table } of await selectStrayIds(db)) {
    report.problems.push({
      conversationId: id,
      message: `${table} has rows for it, but the conversation does not exist.`,
    });
  }
  return report;
}

/** The checks take several reads, so a finding counts only if no commit came between them. */
async function problemsAtRest(committer: Committer, id: string): Promise<string[]> {
  const { db } = committer;
  for (;;) {
    const before = await selectConversation(db, id);
    // The cache would hide a change that was made behind our back.
    committer.forget(id);
    const problems = await committer
      .read(id)
      .then((snapshot) => problemsIn(db, snapshot))
      .catch((error: unknown) => {
        if (error instanceof TidemarkError && !hasCode(error, "database_error")) throw error;
        return [
          error instanceof TidemarkError
            ? describe(error)
            : "One of its rows holds JSON that is not what we wrote.",
        ];
      });
    committer.forget(id);
    if (problems.length === 0 || before?.version === (await selectConversation(db, id))?.version) {
      return problems;
    }
  }
}

async function problemsIn(db: Sql, snapshot: Snapshot): Promise<string[]> {
  if (!snapshot.conversation) return [];
  const ledger = await selectCompactions(db, snapshot.id);
  return [
    ...ledgerProblems(snapshot, ledger),
    ...(await turnProblems(db, snapshot)),
    ...pairingProblems(snapshot),
    ...(await rowProblems(db, snapshot, ledger)),
  ];
}

function* ledgerProblems({ rows, state }: Snapshot, ledger: CompactionRecord[]): Generator<string> {
  const newest = ledger.findLast(({ status }) => status === "applied");
  const summary = rows[0]?.seq === SUMMARY_SEQ ? JSON.stringify(rows[0].message) : null;
  if (newest && !summary) yield `Compaction ${newest.id} is applied, but there is no block at seq 0.`;
  else if (summary !== (newest?.block ?? null)) {
    yield "The summary at seq 0 is not that of the newest applied compaction.";
  }
  if (ledger.find(({ status }) => status === "running")?.id !== state.compactionLease?.record.id) {
    yield "The ledger and the conversation disagree on which compaction is running.";
  }
}

async function turnProblems(db: Sql, { id, state }: Snapshot): Promise<string[]> {
  const unfinished: string[] = [];
  const queued = new Set<string>();
  for await (const turn of scanTurns(db, id)) {
    if (turn.status === "queued") queued.add(turn.id);
    else if (turn.finishedAt === null) unfinished.push(turn.id);
  }
  const problems = [];
  if (unfinished.join() !== (state.turn?.id ?? "")) {
    problems.push("tidemark_turns and the conversation disagree on which turn is running.");
  }
  if (state.steering?.some((message) => !queued.has(message.id))) {
    problems.push("A steering message is missing from tidemark_turns.");
  }
  return problems;
}

function* pairingProblems({ rows, state }: Snapshot): Generator<string> {
  const used = new Set<string>();
  let at = 0;
  try {
    extendHistory(EMPTY_HISTORY, rows, state, (before, { seq, message }) => {
      at = seq;
      if (message.role === "user" || before.openCalls.length > 0) assertFollows(before, message, "It");
      claimCallIds(used, message, "It");
    });
  } catch (error) {
    yield `Tool calls and results do not pair up at seq ${at} (${(error as TidemarkError).code}).`;
  }
}

async function rowProblems(
  db: Sql,
  { id, conversation, rows, state }: Snapshot,
  ledger: CompactionRecord[],
): Promise<string[]> {
  const watermark = coverageOf(rows)?.watermark ?? 0;
  const applied = new Set(ledger.filter(({ status }) => status === "applied").map((record) => record.id));
  // One line for each kind of break, however many rows have it.
  const firstSeqs = new Map<string, number>();
  let [count, previous] = [0, 0];
  for await (const page of scanRows(db, id, { include: ["rewound", "failed"] })) {
    for (const record of page) {
      const { seq, reason, compactionId } = record;
      const note = (problem: string): unknown => firstSeqs.has(problem) || firstSeqs.set(problem, seq);
      if (reason !== null) decodeRow(record);
      if (seq === previous) note("is both live and archived");
      else count++;
      if (seq > conversation!.lastSeq) note("is beyond the conversation's last seq");
      if (reason === null && seq <= watermark) note("is live, but the summary covers it too");
      if (reason === "summarized" && (seq > watermark || !applied.has(compactionId!))) {
        note("is summarized, but by no applied compaction");
      }
      previous = seq;
    }
  }
  const missing = conversation!.lastSeq - (state.gaps ?? 0) - count;
  const problems = [...firstSeqs].map(([problem, seq]) => `The row at seq ${seq} ${problem}.`);
  return missing > 0
    ? [...problems, `${missing} of its rows are in neither the live table nor the archive.`]
    : problems;
}

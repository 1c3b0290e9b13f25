import { APIError } from "@anthropic-ai/sdk/core/error";
import type { BetaMessageBatchResult } from "@anthropic-ai/sdk/resources/beta/messages/batches";
import { COMPACTION_BETA } from "../anthropic/rules/betas.ts";
import { classifyFault } from "../anthropic/rules/faults.ts";
import { billedTokens, promptTokens } from "../billing/rules/tokens.ts";
import { tooMuchByWording } from "../repair/refused-summary.ts";
import type { Runtime } from "../runtime/runtime.ts";
import { countTokens } from "../runtime/telemetry.ts";
import {
  closeLateItem,
  selectBatchItems,
  selectOpenBatches,
  type BatchItem,
  type OpenBatch,
} from "../storage/queries/batches.ts";
import { selectConversation } from "../storage/queries/conversations.ts";
import { recordBill, toUsageRecord, type Bill } from "../billing/rules/bills.ts";
import { resumeCompaction } from "../compaction/rules/claim.ts";
import type { CompactionJob } from "../compaction/rules/plan-compaction.ts";
import {
  endAttemptWithFault,
  endAttemptWithReply,
  type AttemptFault,
} from "../compaction/rules/end-attempt.ts";
import { detailOf, type Tally } from "./tally.ts";
import { NO_OWNER } from "../conversation/rules/ownership.ts";

/** The API keeps a batch's results for 29 days. */
const KEPT_MS = 29 * 24 * 3_600_000;

/** Applies the results of every batch that has ended, whichever process submitted it. */
export async function collectBatches(
  runtime: Runtime,
  job: CompactionJob,
  tally: Tally,
  signal: AbortSignal,
): Promise<void> {
  const { db } = runtime.committer;
  for (const batch of await selectOpenBatches(db)) {
    if (signal.aborted) return;
    const items = new Map((await selectBatchItems(db, batch.id)).map((item) => [item.compactionId, item]));
    try {
      const isGone = db.now() - batch.createdAt > KEPT_MS;
      const results = isGone ? [] : await resultsOf(runtime, batch, signal);
      for await (const { custom_id: id, result } of results ?? []) {
        const item = items.get(id);
        if (item) await collect(runtime, job, item, result, tally);
        items.delete(id);
      }
      // The batch has ended, so an item that has no result will never get one.
      if (results && !signal.aborted) {
        for (const item of items.values()) await collect(runtime, job, item, { type: "expired" }, tally);
        items.clear();
      }
    } catch (error) {
      if (!signal.aborted) runtime.events.emit("error", { error });
    }
    tally.report.waiting += items.size;
  }
}

async function resultsOf(
  { committer, api }: Runtime,
  { id, conversationId, workspaceId }: OpenBatch,
  signal: AbortSignal,
): Promise<AsyncIterable<{ custom_id: string; result: BetaMessageBatchResult }> | undefined> {
  const conversation =
    conversationId === null ? undefined : await selectConversation(committer.db, conversationId);
  // With every conversation in it deleted, nothing says which tenant's key can read it.
  if (!conversation && api.variesByConversation) return undefined;
  const { batches } = (await api.clientFor(conversation ?? { id: "", metadata: null, ...NO_OWNER })).beta
    .messages;
  const headers = { betas: [COMPACTION_BETA], ...(workspaceId && { workspace_id: workspaceId }) };
  const batch = await batches?.retrieve(id, headers, { signal });
  return batch?.processing_status === "ended" ? batches!.results(id, headers, { signal }) : undefined;
}

async function collect(
  { committer }: Runtime,
  job: CompactionJob,
  item: BatchItem,
  result: BetaMessageBatchResult,
  tally: Tally,
): Promise<void> {
  const { compactionId, conversationId: id } = item;
  const { db } = committer;
  const bill: Bill | undefined =
    result.type === "succeeded"
      ? { kind: "compaction", envelope: result.message, requestId: null }
      : undefined;
  const usage = billedTokens(bill?.envelope.usage);

  const outcome =
    id !== null &&
    (await committer.visit(id, () =>
      committer.transact(id, (draft) => {
        const attempt = resumeCompaction(draft, job, compactionId);
        if (!attempt) return undefined;
        draft.writes.push({ kind: "collect", compactionId });
        if (bill) recordBill(draft, bill);
        return result.type === "succeeded"
          ? endAttemptWithReply(draft, job, attempt, result.message)
          : endAttemptWithFault(draft, job, attempt, faultOf(result));
      }),
    ));
  if (outcome) return tally.add(detailOf(id, outcome.compaction, promptTokens(usage)), usage);

  const record = bill && toUsageRecord(bill, item, db.now());
  if (!(await closeLateItem(db, compactionId, record))) return;
  if (record) countTokens(record);
  tally.add({ id: id ?? "", status: "skipped", reason: "stale", inputTokens: promptTokens(usage) }, usage);
}

function faultOf(result: BetaMessageBatchResult): AttemptFault {
  if (result.type === "errored") {
    const fault = classifyFault(new APIError(undefined, result.error, undefined, undefined));
    return (fault.kind === "refused" && tooMuchByWording(fault)) || fault;
  }
  // Nothing was billed and nothing was wrong with it, so the next sweep may simply try again.
  return { kind: "aborted", description: `The batch was ${result.type} before this summary was made.` };
}

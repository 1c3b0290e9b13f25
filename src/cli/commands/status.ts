import type { Command } from "commander";
import type { Compaction, Status } from "../../index.ts";
import { action, type Invocation } from "../invocation.ts";
import { eachConversation } from "../pages.ts";
import { showProgress } from "../terminal/progress.ts";
import { fields, table, type Columns } from "../terminal/table.ts";
import { count } from "../terminal/words.ts";
import { stateOf } from "./list.ts";

const LEDGER: Columns<Compaction> = {
  started: (entry) => entry.createdAt,
  status: (entry) => entry.status,
  trigger: (entry) => entry.trigger,
  watermark: (entry) => entry.watermark,
  before: (entry) => entry.tokensBefore,
  after: (entry) => entry.tokensAfter,
  error: (entry) => entry.error,
};

export function addStatus(program: Command): void {
  program
    .command("status")
    .description("show one conversation and its compactions, or totals for all")
    .argument("[id]")
    .action(action((run, id?: string) => (id === undefined ? showTotals(run) : showConversation(run, id))));
}

async function showTotals(run: Invocation): Promise<void> {
  const totals = { conversations: 0, contextTokens: 0, due: 0, backingOff: 0, compacting: 0, inTurn: 0 };
  for await (const info of eachConversation(await run.open())) {
    totals.conversations++;
    totals.contextTokens += info.contextTokens;
    if (info.due) totals.due++;
    if (info.backoffUntil) totals.backingOff++;
    if (info.compacting) totals.compacting++;
    if (info.turnRunning) totals.inTurn++;
    showProgress(`Read ${count(totals.conversations, "conversation")}`);
  }
  const text = fields({
    Conversations: totals.conversations,
    "Context tokens": totals.contextTokens,
    Due: totals.due,
    "Backing off": totals.backingOff,
    Compacting: totals.compacting,
    "In a turn": totals.inTurn,
  });
  await run.report(totals, text);
}

async function showConversation(run: Invocation, id: string): Promise<void> {
  const chat = await run.openExisting(id);
  const [status, compactions] = await Promise.all([chat.status(), chat.compactions()]);
  const ledger = compactions.length > 0 ? `\n\n${table(compactions, LEDGER)}` : "";
  await run.report({ ...status, compactions }, describe(status) + ledger);
}

function describe(status: Status): string {
  return fields({
    Conversation: status.id,
    State: stateOf(status),
    Model: status.model,
    Account: status.account ?? undefined,
    User: status.user ?? undefined,
    Metadata: Object.keys(status.metadata).length > 0 ? JSON.stringify(status.metadata) : undefined,
    "Context tokens": status.contextTokens,
    "Due at": status.atTokens,
    "Last seq": String(status.seq),
    Watermark: String(status.watermark),
    "Live messages": status.liveMessages,
    "Pending calls": status.pendingCalls || undefined,
    "Backing off until": status.backoffUntil ?? undefined,
    Created: status.createdAt,
    Updated: status.updatedAt,
  });
}

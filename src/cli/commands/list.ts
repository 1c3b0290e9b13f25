import { Option, type Command } from "commander";
import type { ConversationInfo, ListOptions } from "../../index.ts";
import { metadataOption, positiveNumber } from "../arguments.ts";
import { action, type Invocation } from "../invocation.ts";
import { eachConversation } from "../pages.ts";
import { note, print, printJson } from "../terminal/output.ts";
import { table, type Columns } from "../terminal/table.ts";

const COLUMNS: Columns<ConversationInfo> = {
  id: (info) => info.id,
  model: (info) => info.model,
  tokens: (info) => info.contextTokens,
  state: stateOf,
  updated: (info) => info.updatedAt,
};

export function addList(program: Command): void {
  program
    .command("list")
    .description("list conversations")
    .option("--due", "only those that a sweep would take, the longest due first")
    .option("--interrupted", "only those whose turn lost its process")
    .option("--id-prefix <text>", "only ids that start with this")
    .option("--failing", "only those whose last compaction failed")
    .option("--account <name>", "only this account's")
    .option("--user <name>", "only this user's")
    .addOption(metadataOption())
    .addOption(
      new Option("--order <order>", "(default: id)").choices(["id", "newest", "updated"]).conflicts("due"),
    )
    .option("--limit <n>", "the most to list (default: all)", positiveNumber)
    .action(action(list));
}

async function list(run: Invocation, options: ListOptions): Promise<void> {
  const rows: ConversationInfo[] = [];
  for await (const info of eachConversation(await run.open(), options)) {
    if (run.json) await printJson(info);
    else rows.push(info);
  }
  if (rows.length > 0) await print(table(rows, COLUMNS));
  else if (!run.json) note("No conversations.");
}

export function stateOf({
  turnRunning,
  turnInterrupted,
  compacting,
  backoffUntil,
  due,
}: ConversationInfo): string {
  const states = {
    "in a turn": turnRunning,
    interrupted: turnInterrupted,
    compacting,
    due,
    "backing off": backoffUntil !== null,
  };
  return (
    Object.entries(states)
      .flatMap(([name, holds]) => (holds ? name : []))
      .join(", ") || "idle"
  );
}

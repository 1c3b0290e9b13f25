import type { Command } from "commander";
import type { SearchHit, SearchOptions } from "../../index.ts";
import { metadataOption, positiveNumber } from "../arguments.ts";
import { noSuchConversation } from "../failure.ts";
import { action, type Invocation } from "../invocation.ts";
import { note, print, printJson } from "../terminal/output.ts";
import { showProgress } from "../terminal/progress.ts";
import { table, type Columns } from "../terminal/table.ts";

const COLUMNS: Columns<SearchHit> = {
  conversation: (hit) => hit.conversationId,
  seq: (hit) => String(hit.seq),
  role: (hit) => hit.role,
  state: (hit) => hit.state,
  text: (hit) => hit.snippet.replace(/\s+/g, " "),
};

export function addSearch(program: Command): void {
  program
    .command("search")
    .description("find the messages that hold all of the words, in any case")
    .argument("<words...>")
    .option("--conversation <id>", "only in this conversation")
    .option("--account <name>", "only in this account's")
    .option("--user <name>", "only in this user's")
    .addOption(metadataOption())
    .option("--limit <n>", "the most matches to print, up to 1000 (default: 20)", positiveNumber)
    .option("--cursor <cursor>", "carry on from an earlier search")
    .action(action(search));
}

async function search(run: Invocation, words: string[], options: SearchOptions): Promise<void> {
  const store = await run.open();
  const id = options.conversation;
  if (id !== undefined && !(await store.conversation(id).status()).exists) throw noSuchConversation(id);

  showProgress("Indexing new messages and searching");
  const { items, next } = await store.search(words.join(" "), options);
  if (run.json) for (const hit of items) await printJson(hit);
  else if (items.length > 0) await print(table(items, COLUMNS));
  else note("No matches.");
  if (next !== null) note(`There are more. Raise --limit, or add --cursor ${next}`);
}

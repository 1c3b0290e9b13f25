import { Option, type Command } from "commander";
import type { Conversation, ExportRecord, OwnerFilter } from "../../index.ts";
import { UsageError } from "../failure.ts";
import { interruption } from "../interruption.ts";
import { action, type Invocation } from "../invocation.ts";
import { eachMessage, eachConversation } from "../pages.ts";
import { headingOf, partsOf, type Part } from "../terminal/message-text.ts";
import { OUTPUT_IS_FILE, print, printJson } from "../terminal/output.ts";
import { showProgress } from "../terminal/progress.ts";
import { safeLine } from "../terminal/safe-text.ts";
import { count } from "../terminal/words.ts";

export function addExport(program: Command): void {
  program
    .command("export")
    .description("write a whole conversation, or all that an owner has, to standard output")
    .argument("[id]")
    .option("--account <name>", "in place of an id: each of this account's")
    .option("--user <name>", "in place of an id: each of this user's")
    .addOption(
      new Option("--format <format>", "only jsonl can be imported")
        .choices(["jsonl", "markdown"])
        .default("jsonl"),
    )
    .action(action(exportConversation));
}

async function exportConversation(
  run: Invocation,
  id: string | undefined,
  { format, ...owner }: OwnerFilter & { format: string },
): Promise<void> {
  if (format === "markdown" && run.json) throw new UsageError("Give --json or --format markdown, not both.");
  if ((id === undefined) === ((owner.account ?? owner.user) === undefined)) {
    throw new UsageError("Give either an id, or --account, --user or both.");
  }
  if (id === undefined) {
    const store = await run.open();
    if (format !== "markdown") return printRecords(store.export(owner));
    for await (const info of eachConversation(store, owner)) {
      await printMarkdown(store.conversation(info.id, owner));
      await print("");
    }
    return;
  }
  const chat = await run.openExisting(id);
  await (format === "markdown" ? printMarkdown(chat) : printRecords(chat.export()));
}

async function printRecords(records: AsyncIterable<ExportRecord>): Promise<void> {
  let written = 0;
  for await (const record of records) {
    interruption.throwIfAborted();
    await printJson(record);
    if (OUTPUT_IS_FILE) showProgress(`Exported ${count(++written, "record")}`);
  }
}

async function printMarkdown(chat: Conversation): Promise<void> {
  await print(`# ${safeLine(chat.id)}`);
  // An imported summary stands in for messages that the transcript never had.
  const imported = (await chat.compactions()).find(({ trigger }) => trigger === "import");
  if (imported) await print(`\n## Summary of earlier messages\n\n${quoted(imported.summary ?? "")}`);
  for await (const entry of eachMessage(chat)) {
    await print([`\n## ${headingOf(entry)}`, ...partsOf(entry.message).map(toMarkdown)].join("\n\n"));
  }
}

function toMarkdown({ label, text }: Part): string {
  if (label === undefined) return quoted(text);
  const caption = `**${safeLine(label)}**`;
  if (text === "") return caption;
  // The fence must be longer than any run of backticks inside it.
  const longestRun = (text.match(/`+/g) ?? []).reduce((longest, run) => Math.max(longest, run.length), 2);
  const fence = "`".repeat(longestRun + 1);
  return `${caption}\n\n${fence}\n${text}\n${fence}`;
}

/** Inside a quotation, prose can neither forge a heading nor leave a fence open. Markup and images stay text. */
function quoted(text: string): string {
  return text.replaceAll("<", "&lt;").replaceAll("![", "!&#91;").replace(/^/gm, "> ");
}

import type { Command } from "commander";
import { positiveNumber, wholeNumber } from "../arguments.ts";
import { action, type Invocation } from "../invocation.ts";
import { eachMessage } from "../pages.ts";
import { entryText } from "../terminal/message-text.ts";

interface Options {
  after?: number;
  before?: number;
  last?: number;
  all?: boolean;
}

export function addShow(program: Command): void {
  program
    .command("show")
    .description("print a conversation's messages, live and summarized")
    .argument("<id>")
    .option("--after <seq>", "only messages after this one", wholeNumber)
    .option("--before <seq>", "only messages before this one", wholeNumber)
    .option("--last <n>", "only the newest messages", positiveNumber)
    .option("--all", "also those that were rewound, or whose turn failed")
    .action(action(show));
}

async function show(run: Invocation, id: string, { after, before, last, all }: Options): Promise<void> {
  const chat = await run.openExisting(id);
  const range = { after, before, include: all ? (["rewound", "failed"] as const) : [] };
  const entries = last
    ? (await chat.transcript({ ...range, order: "desc", limit: last })).reverse()
    : eachMessage(chat, range);
  for await (const entry of entries) await run.report(entry, entryText(entry));
}

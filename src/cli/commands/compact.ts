import type { Command } from "commander";
import type { CompactOptions, CompactResult } from "../../index.ts";
import { wholeNumber } from "../arguments.ts";
import { EXIT } from "../failure.ts";
import { interruption } from "../interruption.ts";
import { action, type Invocation } from "../invocation.ts";
import { showProgress } from "../terminal/progress.ts";
import { count, number } from "../terminal/words.ts";

type SkipReason = Extract<CompactResult, { status: "skipped" }>["reason"];

const SKIPPED: Record<SkipReason, string> = {
  nothing_to_compact: "there is nothing to compact",
  running: "another compaction is running",
  not_due: "it is not due",
  backing_off: "it is backing off after a failure",
  model_unsupported: "its model has no on-demand compaction",
  no_settings: "it has no stored model. Give `params` in --config",
};

export function addCompact(program: Command): void {
  program
    .command("compact")
    .description("summarize a conversation now")
    .argument("<id>")
    .option("--keep-turns <n>", "how many of the newest turns stay verbatim (default: 0)", wholeNumber)
    .option("--instructions <text>", "replaces the API's summarization prompt")
    .option("--dry-run", "say what would be sent")
    .action(action(compact));
}

export function addUndo(program: Command): void {
  program
    .command("undo")
    .description("put back the messages of the newest compaction")
    .argument("<id>")
    .action(action(undo));
}

async function compact(run: Invocation, id: string, options: CompactOptions): Promise<void> {
  const chat = await run.openExisting(id, { api: !options.dryRun });
  if (!options.dryRun) showProgress("Waiting for the summary");
  const result = await chat.compact({ ...options, signal: interruption });
  if (needsAttention(result)) process.exitCode = EXIT.problems;
  await run.report(result, describe(result));
}

async function undo(run: Invocation, id: string): Promise<void> {
  const undone = await (await run.openExisting(id)).undoCompaction();
  await run.report(
    undone,
    `Undid the compaction up to #${undone.watermark}. Automatic compaction now waits a day.`,
  );
}

function needsAttention(result: CompactResult): boolean {
  if (result.status === "skipped") return ["model_unsupported", "no_settings"].includes(result.reason);
  return result.status !== "applied" && result.status !== "dry_run";
}

function describe(result: CompactResult): string {
  switch (result.status) {
    case "skipped":
      return `Skipped: ${SKIPPED[result.reason]}.`;
    case "dry_run":
      return (
        `Would summarize ${count(result.messages, "message")}, up to #${result.watermark}, ` +
        `for about ${count(result.inputTokens, "input token")}.`
      );
    case "applied":
      return (
        `Compacted up to #${result.watermark}: ` +
        `from ${number(result.tokensBefore)} tokens to about ${number(result.tokensAfter ?? 0)}.`
      );
    default:
      return `Nothing changed. The attempt ended as ${result.status}${result.error ? `: ${result.error}` : "."}`;
  }
}

import type { Command } from "commander";
import type { Schedule, Store, SweepDetail, SweepOptions, SweepReport } from "../../index.ts";
import { duration, metadataOption, positiveNumber, wholeNumber } from "../arguments.ts";
import { EXIT, UsageError } from "../failure.ts";
import { interruption, untilInterrupted } from "../interruption.ts";
import { action, type Invocation } from "../invocation.ts";
import { note } from "../terminal/output.ts";
import { showProgress } from "../terminal/progress.ts";
import { safeLine } from "../terminal/safe-text.ts";
import { table, type Columns } from "../terminal/table.ts";
import { count, number, time } from "../terminal/words.ts";

interface Options extends Omit<SweepOptions, "idleMs"> {
  idle?: number;
  cron?: string;
  timezone?: string;
}

const DETAILS: Columns<SweepDetail> = {
  conversation: (detail) => detail.id,
  status: (detail) => detail.status,
  "input tokens": (detail) => detail.inputTokens,
  reason: (detail) => detail.reason,
};

const STOPPED: Record<SweepReport["stopped"], string> = {
  done: "",
  limit: " Stopped at --limit.",
  max_input_tokens: " Stopped at --max-input-tokens.",
  client_failed: " Stopped, as the client failed.",
  aborted: " Interrupted.",
  closed: " Interrupted.",
};

export function addSweep(program: Command): void {
  program
    .command("sweep")
    .description("compact the conversations that are due, once or on a schedule")
    .option("--min-tokens <n>", "take those of at least this size, whatever their policy", wholeNumber)
    .option("--idle <duration>", "only those with no new message for this long, such as 4m", duration)
    .option("--account <name>", "only this account's")
    .option("--user <name>", "only this user's")
    .addOption(metadataOption())
    .option("--concurrency <n>", "summaries at once (default: 4)", positiveNumber)
    .option("--requests-per-minute <n>", "the most requests to start in a minute", positiveNumber)
    .option("--limit <n>", "the most conversations to compact", wholeNumber)
    .option("--max-input-tokens <n>", "the most input tokens to spend", wholeNumber)
    .option("--batch", "submit Message Batches, at half price, for a later sweep to collect")
    .option("--cron <pattern>", 'keep running, and sweep on this schedule, such as "0 3 * * *"')
    .option("--timezone <name>", "for --cron, such as Europe/London (default: this machine's)")
    .option("--dry-run", "say what would be sent")
    .action(action(sweep));
}

async function sweep(run: Invocation, { idle, cron, timezone, ...rest }: Options): Promise<void> {
  if (timezone !== undefined && cron === undefined) throw new UsageError("--timezone needs --cron.");
  const store = await run.open({ api: !rest.dryRun });
  const options: SweepOptions = {
    ...rest,
    idleMs: idle,
    signal: interruption,
    onProgress: (_, report) => showProgress(`Sweeping: ${tally(report)}`),
  };
  if (cron !== undefined) return keepSweeping(run, store, store.schedule(cron, { ...options, timezone }));

  showProgress("Sweeping");
  const report = await store.sweep(options);
  if (report.failed + report.noSummary + report.stoppedClients.length > 0) process.exitCode = EXIT.problems;
  await run.report(report, describe(report));
}

/** A sweep that fails is reported, and the next one still runs. Only output that cannot be written ends it. */
async function keepSweeping(run: Invocation, store: Store, schedule: Schedule): Promise<void> {
  const outputFailure = new Promise<never>((_, reject) => {
    store.on("sweep", (report) => {
      const at = new Date();
      run.report({ at, ...report }, `${time(at)}\n${describe(report)}\n`).catch(reject);
    });
  });
  const first = schedule.next();
  if (first) note(`The first sweep is at ${time(first)}. Ctrl-C stops the schedule.`);
  await Promise.race([untilInterrupted(), outputFailure]);
  process.exitCode = EXIT.ok;
}

function describe(report: SweepReport): string {
  const { details, inputTokens, stopped, stoppedClients } = report;
  return [
    ...(details.length > 0 ? [table(details, DETAILS), ""] : []),
    ...stoppedClients.map((reason) => `Gave up on a client: ${safeLine(reason)}`),
    `${tally(report)}; ${count(inputTokens, "input token")}.${STOPPED[stopped]}`,
  ].join("\n");
}

function tally({ applied, planned, submitted, waiting, skipped, noSummary, failed }: SweepReport): string {
  const counts = { applied, planned, submitted, waiting, skipped, "without a summary": noSummary, failed };
  const parts = Object.entries(counts).flatMap(([name, n]) => (n > 0 ? `${number(n)} ${name}` : []));
  return parts.join(", ") || "Nothing compacted";
}

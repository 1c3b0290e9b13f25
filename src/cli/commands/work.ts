import type { Command } from "commander";
import type { WorkOptions, WorkReport } from "../../index.ts";
import { duration, positiveNumber } from "../arguments.ts";
import { EXIT } from "../failure.ts";
import { interruption, untilInterrupted } from "../interruption.ts";
import { action, type Invocation } from "../invocation.ts";
import { note } from "../terminal/output.ts";
import { count, number } from "../terminal/words.ts";

interface Options extends Pick<WorkOptions, "concurrency" | "maxAttempts"> {
  once?: boolean;
  maxAge?: number;
  grace?: number;
}

const DEFAULT_GRACE_MS = 8000;

export function addWork(program: Command): void {
  program
    .command("work")
    .description("run queued turns, and resume interrupted ones")
    .option("--once", "stop when nothing is left")
    .option("--concurrency <n>", "turns at once (default: 10)", positiveNumber)
    .option("--max-attempts <n>", "fail a turn that has been started this often (default: 3)", positiveNumber)
    .option(
      "--max-age <duration>",
      "fail a turn that has been interrupted for longer (default: 1h)",
      duration,
    )
    .option(
      "--grace <duration>",
      "on Ctrl-C or SIGTERM, how long running turns may go on (default: 8s)",
      duration,
    )
    .action(action(work));
}

async function work(
  run: Invocation,
  { once, maxAge, grace = DEFAULT_GRACE_MS, ...limits }: Options,
): Promise<void> {
  const store = await run.open({ api: true });
  const { conversation } = run;
  const options: WorkOptions = {
    ...limits,
    maxAgeMs: maxAge,
    conversation: conversation && ((ref) => conversation(ref, store)),
  };
  // What has not ended by then is left for the next worker.
  const closed = untilInterrupted().then(() => store.close({ timeoutMs: Math.min(grace, 2 ** 31 - 1) }));
  if (!once) {
    store.work(options);
    note("Working. Ctrl-C stops.");
    await closed;
    process.exitCode = EXIT.ok;
    return;
  }
  const report = await store.workOnce({ ...options, signal: interruption });
  if (report.failed > 0) process.exitCode = EXIT.problems;
  await run.report(report, describe(report));
}

function describe({ finished, failed, resumed }: WorkReport): string {
  return `${count(finished, "turn")} finished, ${number(failed)} failed; ${number(resumed)} had been interrupted.`;
}

import { closing } from "../../harness/closing.mjs";
import { printTable, ratioCells } from "../../harness/report.mjs";
import { scaled } from "../../harness/settings.mjs";
import { startWorker } from "../../harness/workers.mjs";
import { seedDue } from "../../workloads/fleet.mjs";

const CONCURRENCY = 32;
/** A real summary takes tens of seconds, and the longer it takes, the less our own share counts. */
const SUMMARY_MS = 1000;

function sweepOf(dialect, count, summaryMs) {
  return dialect.withDatabase(async ({ location }) => {
    await seedDue(location, count);
    const worker = await startWorker(new URL("../../workers/sweeper.mjs", import.meta.url), {
      execArgv: ["--expose-gc"],
    });
    return closing({ close: () => worker.stop() }, () =>
      worker.call("sweep", { location, count, summaryMs, concurrency: CONCURRENCY }),
    );
  });
}

export async function throughput(dialect) {
  const waves = scaled(10);
  const { ms } = await sweepOf(dialect, waves * CONCURRENCY, SUMMARY_MS);
  const ideal = waves * SUMMARY_MS;
  printTable(
    `A sweep at concurrency ${CONCURRENCY}, with summaries of ${SUMMARY_MS} ms: ${dialect.name}`,
    [
      {
        Conversations: waves * CONCURRENCY,
        Ideal: ideal,
        Taken: ms,
        ...ratioCells(ideal / ms, { atLeast: 0.9 }),
      },
    ],
    "One run.",
  );

  const rows = [];
  for (const count of [scaled(1000), scaled(10_000)]) {
    const { ms: taken, heapMB } = await sweepOf(dialect, count, 0);
    rows.push({ Conversations: count, "A second": (1000 * count) / taken, "Heap near the end, MB": heapMB });
  }
  printTable(
    `A sweep with instant summaries: ${dialect.name}`,
    rows,
    "One run of each, in a process of its own.",
  );
}

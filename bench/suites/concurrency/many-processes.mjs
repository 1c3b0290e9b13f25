import { closing } from "../../harness/closing.mjs";
import { sqlite } from "../../harness/databases.mjs";
import { format, printTable, verdict } from "../../harness/report.mjs";
import { interleave } from "../../harness/rounds.mjs";
import { rounds, scaled } from "../../harness/settings.mjs";
import { median, sum } from "../../harness/statistics.mjs";
import { startWorker } from "../../harness/workers.mjs";
import { STORES } from "../../stores/index.mjs";

const PROCESSES = 8;
const DURATION_MS = scaled(2000);
const WRITER = new URL("../../workers/writer.mjs", import.meta.url);

function contend(writers, name, durationMs) {
  return sqlite.withDatabase(async ({ location }) => {
    await closing(STORES[name](location, "full"), () => {});
    for (const writer of writers) await writer.call("open", { name, location });
    const results = await Promise.all(writers.map((writer) => writer.call("write", { durationMs })));
    for (const writer of writers) await writer.call("checkAndClose");
    const writes = results.map((result) => result.writes);
    return {
      perSecond: (sum(writes) * 1000) / durationMs,
      fairness: Math.min(...writes) / Math.max(...writes),
      busyErrors: sum(results.map((result) => result.busyErrors)),
      stall: Math.max(...results.map((result) => result.stall)),
    };
  });
}

const overRounds = (results) => ({
  perSecond: median(results.map(({ perSecond }) => perSecond)),
  fairness: median(results.map(({ fairness }) => fairness)),
  busyErrors: sum(results.map(({ busyErrors }) => busyErrors)),
  stall: Math.max(...results.map(({ stall }) => stall)),
});

export async function manyProcesses() {
  const writers = await Promise.all(Array.from({ length: PROCESSES }, () => startWorker(WRITER)));
  const contender = (name) => (round) => contend(writers, name, round.warmingUp ? 400 : DURATION_MS);
  const results = await interleave(
    { ours: contender("Tidemark"), floor: contender("Floor") },
    { rounds: Math.ceil(rounds / 2) },
  );
  await Promise.all(writers.map((writer) => writer.stop()));

  const [ours, floor] = [overRounds(results.ours), overRounds(results.floor)];
  const row = (Figure, key, Target) => ({ Figure, Tidemark: ours[key], Floor: floor[key], Target });
  const shorter = floor.stall / ours.stall;
  printTable(
    `${PROCESSES} processes on one file, "full"`,
    [
      row("Appends a second", "perSecond"),
      row("Busy errors", "busyErrors", `none: ${verdict(ours.busyErrors === 0)}`),
      row("Slowest writer's share of the fastest's", "fairness", `half: ${verdict(ours.fairness >= 0.5)}`),
      row("Longest stall", "stall", `50x shorter: ${verdict(shorter >= 50)} (${format(shorter)}x)`),
    ],
    `Each appends flat out for ${format(DURATION_MS)} ms, which about caps a stall. The floor uses busy_timeout.`,
  );
}

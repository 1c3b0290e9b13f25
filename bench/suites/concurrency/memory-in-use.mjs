import { sqlite } from "../../harness/databases.mjs";
import { format, printTable } from "../../harness/report.mjs";
import { scaled } from "../../harness/settings.mjs";
import { startWorker } from "../../harness/workers.mjs";

const POPULATIONS = [10_000, 50_000, 100_000].map(scaled);
const POPULATION = new URL("../../workers/population.mjs", import.meta.url);

export async function memoryInUse() {
  const rows = await sqlite.withDatabase(async ({ location }) => {
    const worker = await startWorker(POPULATION, { execArgv: ["--expose-gc"] });
    const readings = await worker.call("grow", { location, populations: POPULATIONS });
    await worker.stop();
    return readings.map(({ population, heapMB, peakRssMB }) => ({
      Conversations: population,
      "Live heap, MB": heapMB,
      "Peak RSS, MB": peakRssMB,
      "Heap against the first row": `${format(heapMB / readings[0].heapMB)}x`,
    }));
  });
  printTable(
    "Memory as more conversations are used",
    rows,
    "Each is given two messages of 1 KB and read back. The target is that memory levels off.",
  );
}

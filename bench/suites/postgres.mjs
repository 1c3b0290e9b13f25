// The turn on PostgreSQL, beside the floor.
import { dialects, postgres } from "../harness/databases.mjs";
import { comparisonCells, printPeakMemory, printTable } from "../harness/report.mjs";
import { againstFloor, warmUpStores } from "../workloads/against-floor.mjs";
import { diskCells } from "../workloads/disk.mjs";
import { SIZES } from "../workloads/operations.mjs";

const TARGETS = { 20: 1.5, 200: 0.8, 2000: 0.2 };

if (dialects.includes(postgres)) {
  await warmUpStores(postgres);
  const rows = [];
  for (const size of SIZES) {
    const results = await againstFloor(postgres, { operation: "turn", size, durability: "full" });
    rows.push({ Messages: size, ...comparisonCells(results, { atMost: TARGETS[size] }) });
  }
  printTable("A turn, with messages of 1 KB", rows);
  printTable("Bytes on disk", [await diskCells(postgres, { turns: 200 })]);
  printPeakMemory();
} else {
  console.log("Skipped: TIDEMARK_BENCH_POSTGRES_URL is not set.\n");
}

// The public calls that no other suite times, and the swap. Each part is in calls/.
import { dialects } from "../harness/databases.mjs";
import { printPeakMemory } from "../harness/report.mjs";
import { otherCalls } from "./calls/other-calls.mjs";
import { swap } from "./calls/swap.mjs";

for (const dialect of dialects) {
  await otherCalls(dialect);
  await swap(dialect);
}
printPeakMemory();

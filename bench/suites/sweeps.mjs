// Finding what is due, and sweeping it. Each part is in sweeps/.
import { dialects } from "../harness/databases.mjs";
import { findingDue } from "./sweeps/finding-due.mjs";
import { throughput } from "./sweeps/throughput.mjs";

for (const dialect of dialects) {
  await findingDue(dialect);
  await throughput(dialect);
}

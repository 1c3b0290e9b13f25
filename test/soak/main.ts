import { exec } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs, promisify } from "node:util";
import { soak } from "./soak.ts";

const { values } = parseArgs({
  options: {
    database: { type: "string" },
    kills: { type: "string", default: "1000" },
    processes: { type: "string", default: "4" },
    conversations: { type: "string", default: "20" },
    // A shell command to run halfway through, such as one that restarts the database server.
    midway: { type: "string" },
  },
});

const folder = mkdtempSync(join(tmpdir(), "tidemark-"));
const report = await soak({
  database: values.database ?? join(folder, "soak.db"),
  kills: Number(values.kills),
  processes: Number(values.processes),
  conversations: Number(values.conversations),
  midway: async () => {
    if (values.midway) await promisify(exec)(values.midway);
  },
});
rmSync(folder, { recursive: true });
console.log(report);
process.exitCode = report.violations.length > 0 ? 1 : 0;

// Runs every file in suites/, each in a process of its own, and prints Markdown. See README.md.
import { spawnSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { basename } from "node:path";
import { fileURLToPath } from "node:url";
import { printPreamble } from "./harness/report.mjs";
import { scratchFolder } from "./harness/scratch.mjs";
import { choose } from "./harness/settings.mjs";

const folder = new URL("suites/", import.meta.url);
const files = readdirSync(folder).filter((name) => name.endsWith(".mjs"));
const suites = choose(files.map((file) => basename(file, ".mjs")));
const env = { ...process.env, TIDEMARK_BENCH_DIR: scratchFolder() };

printPreamble("Tidemark benchmark");
for (const suite of suites) {
  console.log(`## ${suite}\n`);
  const file = fileURLToPath(new URL(`${suite}.mjs`, folder));
  const { status } = spawnSync(process.execPath, [file, ...process.argv.slice(2)], { env, stdio: "inherit" });
  if (status !== 0) {
    console.log("**This suite failed.**\n");
    process.exitCode = 1;
  }
}

import { execFileSync } from "node:child_process";
import { mkdtempSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { scratchFolder } from "../harness/scratch.mjs";

const ROOT = fileURLToPath(new URL("../..", import.meta.url));

/** Builds a commit against today's dependencies. Gives `{ module }` to import, or `{ problem }`. */
export function buildRelease(commit) {
  const folder = mkdtempSync(join(scratchFolder(), "release-"));
  const run = (cwd, command, ...args) => execFileSync(command, args, { cwd, stdio: "pipe" });
  try {
    const archive = join(folder, "source.tar");
    run(ROOT, "git", "archive", "--output", archive, commit, "package.json", "tsconfig.json", "src");
    run(folder, "tar", "-xf", archive);
    symlinkSync(join(ROOT, "node_modules"), join(folder, "node_modules"));
    run(folder, "npm", "run", "-s", "build");
    return { module: pathToFileURL(join(folder, "dist/index.js")).href };
  } catch (error) {
    return { problem: error.message.split("\n")[0] };
  }
}

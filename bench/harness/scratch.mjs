import { mkdtempSync, rmSync, statfsSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

const TMPFS_MAGIC = 0x01021994;

let folder;

/** A folder that lasts as long as this process. */
export function scratchFolder() {
  if (folder) return folder;
  const parent = process.env.TIDEMARK_BENCH_DIR ?? tmpdir();
  // In memory a sync is free, which would make every durable write look fast.
  if (statfsSync(parent).type === TMPFS_MAGIC) {
    throw new Error(`${parent} is held in memory. Set TIDEMARK_BENCH_DIR to a folder on a real disk.`);
  }
  folder = mkdtempSync(join(parent, "tidemark-bench-"));
  process.once("exit", () => rmSync(folder, { recursive: true, force: true }));
  process.once("SIGINT", () => process.exit(130));
  return folder;
}

import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { expect, onTestFinished, test } from "vitest";

test("the demo runs on the fake API with no key, and shows a swap", () => {
  const cwd = mkdtempSync(join(tmpdir(), "tidemark-"));
  onTestFinished(() => rmSync(cwd, { recursive: true }));
  const output = execFileSync(resolve("node_modules/.bin/tsx"), [resolve("examples/demo.ts")], {
    cwd,
    env: { PATH: process.env.PATH },
    encoding: "utf8",
  });
  expect(output).toMatch(/^Using the FAKE API/);
  expect(output.match(/^> /gm)).toHaveLength(8);
  expect(output).toMatch(
    /before the swap:\n +1 +user[^]*is applied\. Live rows now:\n +0 +assistant[^]*The ledger[^]*sqlite3[^]* ui --database demo.db\n$/,
  );
});

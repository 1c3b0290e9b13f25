import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, onTestFinished } from "vitest";
import { setup } from "../support/setup.ts";

const MAIN = fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));

interface RunOptions {
  input?: string | Buffer;
  env?: Record<string, string | undefined>;
}

export const jsonLines = (values: unknown[]) => values.map((value) => `${JSON.stringify(value)}\n`).join("");

export const parseLines = (text: string): any[] =>
  text
    .split("\n")
    .filter(Boolean)
    .map((line) => JSON.parse(line));

/** A store in this process, and the built command on the same database and the same fake API. */
export async function setupCli(options?: Parameters<typeof setup>[0]) {
  const rig = await setup({ compaction: { auto: false }, ...options });
  const server = await rig.api.listen();
  const folder = mkdtempSync(join(tmpdir(), "tidemark-cli-"));
  onTestFinished(async () => {
    await server.close();
    rmSync(folder, { recursive: true });
  });

  function start(args: string[], { env }: RunOptions = {}) {
    const child = spawn(process.execPath, [MAIN, ...args], {
      cwd: folder,
      env: {
        HOME: folder,
        TIDEMARK_DATABASE: rig.database.address,
        ANTHROPIC_API_KEY: "dummy-key",
        ANTHROPIC_BASE_URL: server.url,
        ...env,
      },
    });
    onTestFinished(() => void child.kill("SIGKILL"));
    const output = { stdout: "", stderr: "" };
    child.stdout.setEncoding("utf8").on("data", (text: string) => (output.stdout += text));
    child.stderr.setEncoding("utf8").on("data", (text: string) => (output.stderr += text));
    // A command that refuses its input may leave before reading all of it.
    child.stdin.on("error", () => {});
    return { child, output, ended: once(child, "close").then(([code]) => ({ code, ...output })) };
  }

  function run(args: string[], options: RunOptions = {}) {
    const { child, ended } = start(args, options);
    child.stdin.end(options.input);
    return ended;
  }

  /** The output of a command that must succeed. */
  async function text(...args: string[]) {
    const { code, stdout, stderr } = await run(args);
    expect(code, stderr).toBe(0);
    return stdout;
  }

  return {
    ...rig,
    folder,
    url: server.url,
    start,
    run,
    text,
    json: async (...args: string[]) => parseLines(await text(...args, "--json")),
    file(name: string, content: string | Buffer) {
      writeFileSync(join(folder, name), content);
      return name;
    },
    /** Imports from standard input, and answers what was stored as well. */
    async import(input: string | Buffer, id = "imported", ...flags: string[]) {
      const ended = await run(["import", "-", "--id", id, ...flags], { input });
      const entries = await rig.store.conversation(id).transcript();
      return { ...ended, messages: entries.map((entry) => entry.message) };
    },
  };
}

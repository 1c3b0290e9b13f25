import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { assistant, dialogue, user } from "../support/messages.ts";
import { parseLines, setupCli } from "./support.ts";

test("--help loads neither Drizzle nor the SDK", async () => {
  const cli = await setupCli();
  cli.file(
    "hooks.mjs",
    `export function resolve(name, context, next) {
      if (/drizzle|anthropic-ai/.test(name)) throw new Error("heavy import");
      return next(name, context);
    }`,
  );
  cli.file("watch.mjs", `import { register } from "node:module"; register("./hooks.mjs", import.meta.url);`);
  const env = { NODE_OPTIONS: "--import ./watch.mjs" };

  expect((await cli.run(["--help"], { env })).stdout).toContain("Usage: tidemark");
  expect((await cli.run(["list"], { env })).stderr).toContain("heavy import");
});

test.each([
  [["lsit"], "Did you mean list?"],
  [["list", "--limit", "1e3"], "whole number"],
  [["list", "--metadata", "plan"], "key=text"],
  [["list", "--database", ""], "There is no database"],
  [["list", "--config", "absent.mjs"], "does not exist"],
  [["prune"], "nothing is deleted by default"],
  [["prune", "--idle", "30"], "such as 30d"],
  [["usage", "--from", "2027-02-30"], "Give a date"],
  [["sweep", "--cron", "nightly"], "five or six cron fields"],
  [["chat", "new"], "Pass --model"],
])("%j is a usage error", async (args, message) => {
  const { code, stderr } = await (await setupCli()).run(args);
  expect(stderr).toContain(message);
  expect(code).toBe(2);
});

const ON_ONE = ["status", "show", "explain", "usage", "compact", "undo", "export", "delete"].map((name) =>
  name === "explain" ? [name, "absent", "2"] : [name, "absent"],
);

test.each([...ON_ONE, ["search", "word", "--conversation", "absent"]].map((args) => ({ args })))(
  "$args fails on a missing conversation",
  async ({ args }) => {
    const { code, stdout, stderr } = await (await setupCli()).run(args);
    expect({ code, stdout }).toEqual({ code: 1, stdout: "" });
    expect(stderr).toContain('There is no conversation "absent"');
  },
);

test("no command but schema, import and chat creates or migrates a database", async () => {
  const cli = await setupCli();
  cli.file("empty.db", "");
  cli.file("config.mjs", `export default { schema: "migrate" }`);
  const onAll = [["list"], ["search", "x"], ["sweep"], ["prune", "--idle", "1d"], ["vacuum"], ["check"]];

  for (const args of [...ON_ONE, ...onAll]) {
    const { stderr } = await cli.run([...args, "-d", "empty.db", "-c", "config.mjs"]);
    expect(stderr).toContain("has no Tidemark tables");
  }
  expect((await cli.run(["list", "-d", "absent.db"])).code).toBe(1);
  expect((await cli.run(["import", "absent.json", "--id", "a", "-d", "absent.db"])).code).toBe(1);
  expect(readdirSync(cli.folder).sort()).toEqual(["config.mjs", "empty.db"]);
  expect(statSync(join(cli.folder, "empty.db")).size).toBe(0);
});

test("--config gives the database, a key for each tenant and hooks, and cannot keep the process alive", async () => {
  const cli = await setupCli();
  await cli.store.conversation("chat", { metadata: { tenant: "acme" } }).append(dialogue(4));
  cli.file(
    "config.mjs",
    `import { createRequire } from "node:module";
    const { Anthropic } = createRequire(${JSON.stringify(import.meta.url)})("@anthropic-ai/sdk");
    setInterval(() => {}, 1000);
    export default {
      database: ${JSON.stringify(cli.database.address)},
      client: ({ metadata }) => new Anthropic({ apiKey: "dummy-" + metadata.tenant }),
      beforeRequest: ({ kind }) => console.error("saw a " + kind),
    };`,
  );
  const env = { TIDEMARK_DATABASE: "other.db", ANTHROPIC_API_KEY: undefined };

  expect(await cli.run(["compact", "chat", "--config", "config.mjs"], { env })).toMatchObject({
    code: 0,
    stderr: "saw a compaction\n",
  });
  expect(cli.summaries().map((request) => request.apiKey)).toEqual(["dummy-acme"]);
});

test("control characters reach no output, and JSON keeps their value", async () => {
  const cli = await setupCli();
  const hostile = "word \u001b[2J\u0007\u009b1m\u202e\u2066\u007f\r.";
  await cli.store.conversation(hostile).append([user(hostile), assistant(hostile)]);
  const commands = [
    ["list"],
    ["status", hostile],
    ["show", hostile],
    ["explain", hostile, "2"],
    ["search", "word"],
    ["export", hostile],
    ["export", hostile, "--format", "markdown"],
    ["show", `${hostile} absent`],
    [hostile],
  ];
  for (const args of commands) {
    const { stdout, stderr } = await cli.run(args);
    expect(stdout + stderr).toContain("\\u009b");
    expect((stdout + stderr).replaceAll("\n", "")).not.toMatch(/[\p{Cc}\p{Bidi_Control}]/u);
  }
  const json = await cli.text("show", hostile, "--json");
  expect(json).toMatch(/^[\n -~]+$/);
  expect(parseLines(json)[0].message).toEqual(user(hostile));
});

test.each([
  ["list", "--databse=postgres://app:hunter2@127.0.0.1/db"],
  ["list", "--database", "postgre://app:hunter2@127.0.0.1/db"],
  ["show", "postgres://app:hunter2@127.0.0.1/db"],
])("an error hides the password in %s %s", async (...args) => {
  const { stderr } = await (await setupCli()).run(args);
  expect(stderr).toMatch(/^error: /);
  expect(stderr).not.toContain("hunter2");
});

test("a reader that leaves ends the command quietly", async () => {
  const cli = await setupCli();
  await cli.chat.append(dialogue(200, { tokens: 2000 }));
  const { child, ended } = cli.start(["export", "chat"]);
  child.stdout.once("data", () => child.stdout.destroy());
  expect(await ended).toMatchObject({ code: 0, stderr: "" });
});

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { assistant, call, dialogue, user } from "../support/messages.ts";
import { parseLines, setupCli } from "./support.ts";

const NO_KEY = { env: { ANTHROPIC_API_KEY: undefined } };

async function withDueConversations(...ids: string[]) {
  const cli = await setupCli({ compaction: { auto: false, atTokens: 1000 } });
  for (const id of ids) await cli.store.conversation(id).append(dialogue(8, { tokens: 200 }));
  return cli;
}

test("compact previews without a key, applies, and is undone", async () => {
  const cli = await withDueConversations("chat");
  expect((await cli.run(["compact", "chat", "--dry-run"], NO_KEY)).stdout).toContain(
    "Would summarize 8 messages",
  );
  expect(cli.api.requests).toEqual([]);

  expect(await cli.text("compact", "chat", "--keep-turns", "1")).toContain("Compacted up to #6");
  expect(await cli.json("undo", "chat")).toMatchObject([{ status: "undone" }]);
  expect(await cli.chat.messages()).toHaveLength(8);
  expect((await cli.run(["undo", "chat"])).code).toBe(1);
});

test("compact tells a missing summary from a missing key", async () => {
  const cli = await withDueConversations("chat");
  cli.api.summary({ stop_reason: "refusal" });
  expect((await cli.run(["compact", "chat"])).code).toBe(3);
  expect(await cli.run(["compact", "chat"], NO_KEY)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("Set ANTHROPIC_API_KEY"),
  });
});

test("Ctrl-C stops a compaction and releases its claim", async () => {
  const cli = await withDueConversations("chat");
  const hold = cli.api.hold("summary");
  const { child, ended } = cli.start(["compact", "chat"]);
  await hold.reached;
  child.kill("SIGINT");

  expect(await ended).toMatchObject({ code: 130, stderr: "" });
  expect(await cli.chat.status()).toMatchObject({ compacting: false, watermark: 0 });
});

test("sweep previews without a key, and keeps to its filters and limit", async () => {
  const cli = await withDueConversations("a", "b", "c");
  expect((await cli.run(["sweep", "--dry-run"], NO_KEY)).stdout).toContain("3 planned");
  expect(await cli.json("sweep", "--idle", "4m")).toMatchObject([{ applied: 0 }]);
  expect(await cli.text("sweep", "--limit", "2")).toMatch(/2 applied.*Stopped at --limit/);
  expect(await cli.json("sweep", "--batch")).toMatchObject([{ submitted: 1 }]);
});

test.each([400, 401])("a sweep that meets a %i exits with 3", async (status) => {
  const cli = await withDueConversations("a");
  cli.api.fail({ status }, { times: Infinity });
  expect((await cli.run(["sweep"])).code).toBe(3);
});

test("Ctrl-C lets a sweep finish the summary in flight, and start no other", async () => {
  const cli = await withDueConversations("a", "b");
  cli.file("config.mjs", `process.once("SIGINT", () => console.error("heard")); export default {};`);
  const hold = cli.api.hold("summary");
  const { child, output, ended } = cli.start(["sweep", "--concurrency", "1", "--json", "-c", "config.mjs"]);
  await hold.reached;
  child.kill("SIGINT");
  await expect.poll(() => output.stderr).toContain("heard");
  hold.release();

  const { code, stdout } = await ended;
  expect(code).toBe(130);
  expect(parseLines(stdout)).toMatchObject([{ applied: 1, stopped: "aborted" }]);
});

test("sweep --cron reports each sweep until it is stopped", async () => {
  const cli = await withDueConversations("a");
  const { child, output, ended } = cli.start(["sweep", "--cron", "* * * * * *", "--json"]);
  await expect.poll(() => output.stdout.split("\n").length).toBeGreaterThan(2);
  child.kill("SIGTERM");

  const { code, stdout } = await ended;
  expect(code).toBe(0);
  expect(parseLines(stdout).slice(0, 2)).toMatchObject([{ applied: 1 }, { applied: 0 }]);
});

test("chat creates a database, streams safe text, and carries on under the stored settings", async () => {
  const cli = await setupCli();
  const chat = ["chat", "talk", "-d", "new.db"];
  cli.api.reply("One\u001b[2J", "Two", "Three");

  const flags = ["--model", "claude-opus-5-6", "--system", "Be kind.", "--max-tokens", "500"];
  expect(await cli.run([...chat, ...flags], { input: "a\r\n\r\nb\r\n" })).toEqual({
    code: 0,
    stdout: "One\\u001b[2J\nTwo\n",
    stderr: "",
  });
  const { stdout } = await cli.run([...chat, "--model", "claude-haiku-5-5", "--json"], { input: "c" });
  expect(parseLines(stdout)).toMatchObject([{ seq: 6 }]);
  const { body } = cli.turns().at(-1)!;
  expect(body).toMatchObject({ model: "claude-haiku-5-5", max_tokens: 500 });
  expect(JSON.stringify(body.system)).toContain("Be kind.");
});

test("piped chat stops at a failed turn, and never takes a line for an approval", async () => {
  const cli = await setupCli();
  await cli.chat.append(dialogue(2));
  cli.api.fail({ status: 401 });
  expect((await cli.run(["chat", "chat"], { input: "a\nb\n" })).code).toBe(1);
  expect(cli.turns()).toHaveLength(1);

  await cli.chat.append([user("Refund it"), assistant([call("a")])]);
  expect((await cli.run(["chat", "chat"], { input: "y\n" })).stderr).toContain("await a decision");
});

test("Ctrl-C in a reply ends the turn", async () => {
  const cli = await setupCli();
  await cli.chat.append(dialogue(2));
  const hold = cli.api.hold("turn", { midStream: true });
  const { child, output, ended } = cli.start(["chat", "chat"]);
  child.stdin.write("Go on\n");
  await hold.reached;
  await expect.poll(() => output.stdout).not.toBe("");
  child.kill("SIGINT");

  expect((await ended).code).toBe(130);
  expect(await cli.chat.status()).toMatchObject({ turnRunning: false, seq: 4 });
});

test("a model in the config does not cost a stored conversation its own settings", async () => {
  const cli = await setupCli();
  await cli.chat.append(dialogue(2));
  writeFileSync(
    join(cli.folder, "config.mjs"),
    'export default { params: { model: "claude-haiku-5-5", max_tokens: 50 } };',
  );
  await cli.run(["chat", "chat", "--config", "config.mjs"], { input: "a" });
  expect(cli.turns()[0].body).toMatchObject({ model: "claude-opus-5-6", system: "Be brief." });
});

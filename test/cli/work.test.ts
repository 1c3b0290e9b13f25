import { expect, test } from "vitest";
import { call, markers } from "../support/messages.ts";
import { statuses } from "../support/turns.ts";
import { parseLines, setupCli } from "./support.ts";

const MODEL = `params: { model: "claude-opus-5-6", max_tokens: 99 }`;

/** A queued turn, and a config with what the command needs to run it. */
async function withQueuedTurn(config = "") {
  const cli = await setupCli({ clock: undefined });
  cli.file("config.mjs", `export default { ${MODEL} }; ${config}`);
  await cli.chat.enqueue("#1");
  return { ...cli, work: ["work", "--config", "config.mjs"] };
}

test("work --once answers what is queued, in order, and says how much", async () => {
  const cli = await withQueuedTurn();
  await cli.chat.enqueue("#2");
  expect(await cli.text(...cli.work, "--once")).toBe("2 turns finished, 0 failed; 0 had been interrupted.\n");
  expect(cli.turns().map(({ body }) => markers(body.messages))).toEqual([[1], [1, 2]]);
  expect(await cli.json(...cli.work, "--once")).toEqual([{ finished: 0, failed: 0, resumed: 0 }]);
});

test("a turn that fails is reported, and the command does not exit with 0", async () => {
  const cli = await withQueuedTurn();
  cli.api.fail({ status: 401 });
  const { code, stdout } = await cli.run([...cli.work, "--once", "--json"]);
  expect([code, parseLines(stdout)]).toEqual([3, [{ finished: 0, failed: 1, resumed: 0 }]]);
  expect(await statuses(cli.chat)).toEqual(["failed"]);
});

test("the config's `conversation` gives a turn its tools", async () => {
  const cli = await withQueuedTurn(`
    export function conversation({ id }, store) {
      const tools = [{ name: "lookup", input_schema: { type: "object" }, run: () => "found in " + id }];
      return store.conversation(id, { params: { tools } });
    }`);
  cli.api.reply([call("t1")]);
  expect(await cli.json(...cli.work, "--once")).toEqual([{ finished: 1, failed: 0, resumed: 0 }]);
  expect(JSON.stringify(cli.turns()[1].body.messages.at(-1))).toContain("found in chat");
});

test("SIGTERM lets a turn end within --grace, and starts no other", async () => {
  const cli = await withQueuedTurn(`process.once("SIGTERM", () => console.error("heard"));`);
  await cli.chat.enqueue("#2");
  const hold = cli.api.hold("turn");
  const { child, output, ended } = cli.start([...cli.work, "--grace", "1h"]);
  await hold.reached;
  child.kill("SIGTERM");
  await expect.poll(() => output.stderr).toContain("heard");
  hold.release();
  expect((await ended).code).toBe(0);
  expect(await statuses(cli.chat)).toEqual(["done", "queued"]);
});

test("a turn that outlasts --grace is left interrupted, is listed, and is finished by the next worker", async () => {
  const cli = await withQueuedTurn();
  await cli.store.conversation("idle").send("Hello");
  const hold = cli.api.hold("turn", { midStream: true });
  const { child, ended } = cli.start([...cli.work, "--grace", "1s"]);
  await hold.reached;
  expect(await cli.json("list", "--interrupted")).toEqual([]);
  child.kill("SIGTERM");
  expect((await ended).code).toBe(0);
  expect(await statuses(cli.chat)).toEqual(["interrupted"]);
  expect(await cli.json("list", "--interrupted")).toMatchObject([{ id: "chat", turnInterrupted: true }]);
  expect(await cli.text("list", "--interrupted")).toMatch(/^chat .* interrupted /m);

  expect(await cli.json(...cli.work, "--once")).toEqual([{ finished: 1, failed: 0, resumed: 1 }]);
  expect(await cli.chat.turns()).toMatchObject([{ status: "done", attempts: 2 }]);
  expect(await cli.json("list", "--interrupted")).toEqual([]);
});

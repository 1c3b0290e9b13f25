import { expect, onTestFinished, test } from "vitest";
import { race, runChild } from "../support/child.ts";
import { call, markers, range, text } from "../support/messages.ts";
import { Screen, storedMessages } from "../support/screen.ts";
import { setup, THINKING } from "../support/setup.ts";
import { statuses } from "../support/turns.ts";

async function setupServer() {
  // The children go by the real clock.
  const rig = await setup({ params: THINKING, clock: undefined });
  const server = await rig.api.listen();
  onTestFinished(() => server.close());
  return { ...rig, where: { database: rig.database.address, url: server.url } };
}

/** Its tool says each call that it runs, and then waits for `go()` if it is told to. */
const open = ({ leaseMs = 60_000, toolWaits = false } = {}) => `
  const run = async (_input, { toolUse }) => (say(toolUse.id), ${toolWaits} && (await go()), "found");
  const params = { ...${JSON.stringify(THINKING)}, tools: [{ name: "lookup", input_schema: { type: "object" }, run }] };
  const store = await openStore({ database, client, params, leaseMs: ${leaseMs} });
  const chat = store.conversation("chat");`;

test("a turn that is followed, steered and killed is finished by a worker, and the follower has what is stored", async () => {
  const { api, chat, store, sql, turns, where } = await setupServer();
  api.reply([text("Looking."), call("t1")], "These words will never be stored.");
  const runner = runChild(
    `${open({ leaseMs: 3000, toolWaits: true })} await chat.stream("#1").finalMessage();`,
    where,
  );
  expect([await runner.heard(), await runner.heard()]).toEqual(["t1", "ready"]);

  const follower = runChild(
    `${open()} for await (const event of (await chat.follow()).events()) say(event); say("ended");`,
    where,
  );
  const screen = new Screen();
  screen.add(await follower.heard());
  const steerer = runChild(`${open()} say(await chat.stream("#2", { whenBusy: "steer" }).started());`, where);
  expect(await steerer.heard()).toEqual({ seq: null });
  // If it lived, it would finish the turn itself.
  await steerer.kill();

  const hold = api.hold("turn", { midStream: true });
  runner.go();
  await hold.reached;
  while (!markers(screen.messages).includes(2) || !screen.unfinished) screen.add(await follower.heard());
  await runner.kill();
  await expect.poll(() => statuses(chat)).toContain("interrupted");

  api.reply([text("Once more."), call("t2")], "Found it.");
  const worker = runChild(`${open()} say(await store.workOnce());`, where);
  expect([await worker.heard(), await worker.heard()]).toEqual([
    "t2",
    { finished: 1, failed: 0, resumed: 1 },
  ]);
  for (let event; (event = await follower.heard()) !== "ended";) screen.add(event);

  const stored = await storedMessages(chat);
  expect(screen.messages).toEqual(stored);
  expect(screen.ofType("restart")).toHaveLength(1);
  expect(stored.at(-1).content.at(-1).text).toBe("Found it.");
  expect(turns().map(({ body }) => markers(body.messages))).toEqual([[1], [1, 2], [1, 2], [1, 2]]);
  expect(await chat.turns()).toMatchObject([{ status: "done", attempts: 2 }]);
  expect(await sql("select 1 from tidemark_stream_events")).toEqual([]);
  expect((await store.check()).problems).toEqual([]);
});

test("turns that four processes queue with the same keys are answered once and in order by three workers", async () => {
  const { chat, store, turns, where } = await setupServer();
  const enqueue = () => `${open()} await go(); const ids = [];
    for (let n = 1; n <= 12; n++) ids.push((await chat.enqueue("#" + n, { key: "key-" + n })).turnId);
    say(ids);`;
  const answers = await race(4, enqueue, where);
  expect(answers).toEqual(Array(4).fill((await chat.turns()).map(({ id }) => id)));

  const reports = await race(3, () => `${open()} await go(); say(await store.workOnce());`, where);
  expect(reports.reduce((sum, { finished }) => sum + finished, 0)).toBe(12);
  expect(turns().map(({ body }) => markers(body.messages))).toEqual(range(1, 12).map((n) => range(1, n)));
  expect(await chat.turns()).toMatchObject(range(1, 12).map(() => ({ status: "done", attempts: 1 })));
  expect((await store.check()).problems).toEqual([]);
});

import { expect, onTestFinished, test } from "vitest";
import { race, runChild } from "../support/child.ts";
import { createDatabase } from "../support/database.ts";
import { blockTypes, dialogue, markers, range } from "../support/messages.ts";
import { setup } from "../support/setup.ts";
import { soak } from "../soak/soak.ts";

async function setupServer(options?: Parameters<typeof setup>[0]) {
  const rig = await setup(options);
  const server = await rig.api.listen();
  onTestFinished(() => server.close());
  return { ...rig, where: { database: rig.database.address, url: server.url } };
}

const OPEN = `const store = await openStore({ database, client }), chat = store.conversation("chat");`;

test("four processes pay for one summary", async () => {
  const { chat, api, where, seqs } = await setupServer({
    compaction: { atTokens: 500, keepTurns: 0, auto: false },
    api: { latencyMs: 200 },
  });
  await chat.append(dialogue(6, { tokens: 200 }));
  const statuses = await race(4, () => `${OPEN} await go(); say((await chat.compact()).status);`, where);
  expect(statuses.toSorted((a, b) => a.localeCompare(b))).toEqual([
    "applied",
    "skipped",
    "skipped",
    "skipped",
  ]);
  expect(api.requests).toHaveLength(1);
  expect(await seqs()).toEqual([0]);
});

test("a killed compactor holds up no append, and is replaced", async () => {
  const { chat, api, where } = await setupServer();
  await chat.append(dialogue(4));
  const hold = api.hold("summary");
  const child = runChild(
    `await (await openStore({ database, client, leaseMs: 500 })).conversation("chat").compact();`,
    where,
  );
  await hold.reached;
  await child.kill();
  await chat.append(dialogue(2, { from: 5 }));
  await expect.poll(async () => (await chat.compact()).status, { timeout: 20_000 }).toBe("applied");
  expect((await chat.compactions()).map(({ status }) => status)).toEqual(["stale", "applied"]);
  expect(markers(api.expand(await chat.messages()))).toEqual(range(1, 6));
});

test("a swap by one process leads the next request of another", async () => {
  const { chat, where, turns } = await setupServer();
  await chat.send("one");
  expect(await runChild(`${OPEN} say((await chat.compact()).status);`, where).heard()).toBe("applied");
  await chat.send("two");
  expect(blockTypes(turns()[1].body.messages)).toEqual(["compaction"]);
});

test("cancel() stops a turn in another process", async () => {
  const { chat, api, where } = await setupServer();
  await chat.append(dialogue(2));
  const hold = api.hold("turn");
  const child = runChild(`${OPEN} say(await chat.send("#3").catch((error) => error.code));`, where);
  await hold.reached;
  expect(await chat.cancel()).toBe(true);
  expect(await child.heard()).toBe("cancelled");
  expect(markers(await chat.messages())).toEqual([1, 2, 3]);
});

test("twelve processes append to one conversation while it is compacted", async () => {
  const { chat, api, where } = await setupServer({ compaction: { atTokens: 400 } });
  await chat.append(dialogue(1));
  const append = (index: number) => `${OPEN} await go();
    for (let n = 0; n < 25; n++) await chat.append({ role: "user", content: "#" + (${2 + index * 25} + n) + " and so on".repeat(5) });
    await store.close(); say("done");`;
  await race(12, append, where);
  expect(api.billed.summaries).toBeGreaterThan(0);
  expect(markers(api.expand(await chat.messages())).toSorted((a, b) => a - b)).toEqual(range(1, 301));
});

test("eight processes open an empty database at once", async () => {
  const database = await createDatabase();
  onTestFinished(() => database.drop());
  const open = () => `await go(); ${OPEN} say((await chat.append({ role: "user", content: "hi" })).seq);`;
  expect((await race(8, open, { database: database.address })).toSorted((a, b) => a - b)).toEqual(
    range(1, 8),
  );
});

test("a short soak under SIGKILL", { timeout: 180_000 }, async () => {
  const database = await createDatabase();
  onTestFinished(() => database.drop());
  const report = await soak({ database: database.address!, kills: 20, processes: 3, conversations: 6 });
  expect(report.violations).toEqual([]);
  // The rarer kinds of work may not come up in so short a run.
  for (const kind of ["answered", "enqueue", "workerTurns", "toolRuns", "compactions"] as const) {
    expect(report[kind], kind).toBeGreaterThan(0);
  }
});

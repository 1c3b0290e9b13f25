import { expect, test } from "vitest";
import { advanceClock, DAY } from "../support/clock.ts";
import { seedFleet } from "../support/fleet.ts";
import { dialogue, markers, user } from "../support/messages.ts";
import { setup } from "../support/setup.ts";

test("list pages in each order, and filters by metadata exactly", async () => {
  const { store } = await setup();
  const due = await seedFleet(store, 3, "due");
  for (const [id, n] of [
    ["a", 1],
    ["b", "1"],
    ["c", true],
    ["d", "x\0'\"%"],
  ] as const) {
    advanceClock(1000);
    await store.conversation(id).update({ metadata: { n, nested: { n: 1 }, "a.b": null } });
  }
  async function ids(options: any) {
    const found = [];
    for (let cursor; cursor !== null;) {
      const page: any = await store.list({ ...options, limit: 2, cursor });
      found.push(...page.items.map(({ id }: any) => id));
      cursor = page.next;
    }
    return found;
  }
  expect(await ids({})).toEqual(["a", "b", "c", "d", ...due]);
  expect(await ids({ order: "newest", metadata: { "a.b": null } })).toEqual([
    "d",
    "c",
    "b",
    "a",
    ...due.toReversed(),
  ]);
  expect(await ids({ metadata: { n: null } }), "null matches a missing key, and no value").toEqual(due);
  expect([await ids({ due: true }), await ids({ idPrefix: "du" })]).toEqual([due, due]);
  expect(await Promise.all([1, "1", true, "x\0'\"%", 2].map((n) => ids({ metadata: { n } })))).toEqual([
    ["a"],
    ["b"],
    ["c"],
    ["d"],
    [],
  ]);
  expect([await ids({ idPrefix: "d" }), await ids({ idPrefix: "_" }), await ids({ idPrefix: "D" })]).toEqual([
    ["d", ...due],
    [],
    [],
  ]);
  await expect(store.list({ cursor: "nonsense" })).rejects.toMatchObject({ code: "invalid_option" });
});

test("usage is grouped by day, account, model and kind", async () => {
  const { store, api } = await setup();
  const acme = store.conversation("a", { account: "acme", metadata: { plan: "pro" } });
  await acme.send("one");
  await acme.compact();
  advanceClock(DAY);
  await store.conversation("b").send("one", { params: { model: "claude-sonnet-5-6" } });

  const rows = await store.usage();
  expect(rows.map(({ account, model, kind, calls }) => [account, model, kind, calls])).toEqual([
    ["acme", "claude-opus-5-6", "compaction", 1],
    ["acme", "claude-opus-5-6", "turn", 1],
    [null, "claude-sonnet-5-6", "turn", 1],
  ]);
  expect(Date.parse(rows[2].day!) - Date.parse(rows[1].day!)).toBe(DAY);
  expect(await store.usage({ by: [] })).toMatchObject([{ calls: 3, outputTokens: api.billed.outputTokens }]);
  const [fromTotals, fromCalls] = [
    await store.usage({ by: ["day", "model", "kind"] }),
    rows.map(({ account: _, ...row }) => row),
  ];
  expect(fromTotals).toEqual(fromCalls);
  const calls = async (filter: any) => (await store.usage({ by: [], ...filter }))[0].calls;
  const midnight = new Date(rows[2].day!);
  expect([
    await calls({ from: midnight }),
    await calls({ to: midnight }),
    await calls({ metadata: { plan: "pro" } }),
  ]).toEqual([1, 2, 2]);
});

test("delete removes everything but the bill, and settings that another still uses", async () => {
  const { store, sql } = await setup();
  const chat = store.conversation("gone", { account: "acme", params: { system: "Private prompt." } });
  await chat.send("one");
  await chat.compact();
  await store.conversation("gone").send("two");
  await store.conversation("stays").append(user("hi"));
  expect([await chat.delete(), await chat.delete()]).toEqual([true, false]);

  for (const table of ["messages", "archive", "compactions", "settings_uses", "usage"]) {
    expect(await sql(`select 1 from tidemark_${table} where conversation_id = 'gone'`)).toEqual([]);
  }
  expect(await sql("select * from tidemark_settings")).toMatchObject([
    { json: expect.stringContaining("Be brief.") },
  ]);
  expect(await store.usage({ by: ["account"] })).toMatchObject([{ account: "acme", calls: 3 }]);
});

test("a late reply or summary does not bring a deleted conversation back", async () => {
  const { chat, api, open, sql } = await setup();
  await chat.append(dialogue(2));
  const holds = [api.hold("summary"), api.hold("turn")];
  const calls = [chat.compact(), chat.send("more").catch((error) => error)];
  await Promise.all(holds.map((hold) => hold.reached));
  await (await open()).conversation("chat").delete();
  for (const hold of holds) hold.release();
  expect(await Promise.all(calls)).toMatchObject([{ status: "stale" }, { code: "lease_lost" }]);
  expect(await sql("select 1 from tidemark_conversations")).toEqual([]);
  expect(await sql("select distinct conversation_id from tidemark_usage")).toEqual([
    { conversation_id: null },
  ]);
});

test("another store's cache never serves a conversation that was deleted and made again", async () => {
  const { chat, open } = await setup();
  const other = (await open()).conversation("chat");
  await chat.append(user("#1"));
  await other.delete();
  await other.append(user("#2"));
  expect(markers(await chat.messages())).toEqual([2]);
});

test("prune removes idle conversations and old archived rows, and only when told which", async () => {
  const { store, chat, seqs } = await setup({ compaction: { auto: false } });
  await store.conversation("idle").append(dialogue(2));
  await chat.append(dialogue(2500));
  advanceClock(10 * DAY);
  await chat.append(dialogue(4));
  await chat.compact({ keepTurns: 1 });
  await expect(store.prune({})).rejects.toMatchObject({ code: "invalid_option" });

  const retention = { idleMs: 5 * DAY, archivedMs: 5 * DAY };
  const expected = { conversations: 1, messages: 2502, stopped: "done" };
  expect(await store.prune({ ...retention, dryRun: true })).toEqual(expected);
  expect(await store.prune({ ...retention, metadata: { plan: "free" } })).toMatchObject({ messages: 0 });
  expect(await store.prune(retention)).toEqual(expected);
  await store.vacuum();
  expect([await seqs("archive"), await seqs(), await seqs("messages", "idle")]).toEqual([
    [2501, 2502],
    [0, 2503, 2504],
    [],
  ]);
  expect((await chat.send("still here?")).seq).toBe(2506);
});

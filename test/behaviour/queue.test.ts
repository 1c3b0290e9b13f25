import { LIMITS } from "tidemark";
import { expect, test } from "vitest";
import { advanceClock, DAY } from "../support/clock.ts";
import { collect } from "../support/handle-calls.ts";
import { call, markers, range, result, tool } from "../support/messages.ts";
import { screenOf, storedMessages } from "../support/screen.ts";
import { setup } from "../support/setup.ts";
import { slowTool, statuses } from "../support/turns.ts";

test("turns that two stores queue are answered once and in order by three workers", async () => {
  const { chat, store, open, turns } = await setup();
  const stores = [store, await open(), await open()];
  for (const n of range(1, 6)) await stores[n % 2].conversation("chat").enqueue(`#${n}`);
  await Promise.all(range(7, 12).map((n) => chat.enqueue(`#${n}`)));
  expect(await chat.transcript()).toEqual([]);
  expect(await statuses(chat)).toEqual(Array(12).fill("queued"));

  const reports = await Promise.all(stores.map((each) => each.workOnce()));
  expect(reports.reduce((sum, { finished }) => sum + finished, 0)).toBe(12);
  expect(turns().map(({ body }) => markers(body.messages).at(-1))).toEqual(range(1, 12));
  expect(await statuses(chat)).toEqual(Array(12).fill("done"));
  expect((await store.check()).problems).toEqual([]);
});

test("a queued turn can be followed before it starts", async () => {
  const { chat, open } = await setup();
  const { turnId } = await chat.enqueue("Hello", { metadata: { from: "webhook" } });
  const stream = (await chat.follow({ turnId }))!;
  const screen = screenOf(stream);
  const worker = (await open()).work();
  expect(await stream.started()).toEqual({ seq: 1 });
  expect(await stream.finalMessage()).toMatchObject({ seq: 2, turnId });
  expect((await screen).messages).toEqual(await storedMessages(chat));
  expect((await chat.transcript())[0].metadata).toEqual({ from: "webhook" });
  await worker.stop();
});

test("a key names one turn, before and after it runs, until a failure sets its input aside", async () => {
  const { chat, store, open, api } = await setup();
  const other = (await open()).conversation("chat");
  const [first, second] = await Promise.all([chat, other].map((each) => each.enqueue("#1", { key: "k" })));
  expect(second).toEqual(first);
  for (const conflict of [chat.enqueue("#9", { key: "k" }), chat.enqueue("#1", { key: "k", reply: false })]) {
    await expect(conflict).rejects.toMatchObject({ code: "key_conflict" });
  }
  api.fail({ status: 500 });
  expect(await store.workOnce()).toMatchObject({ failed: 1 });

  const again = await chat.enqueue("#1", { key: "k" });
  expect(again).not.toEqual(first);
  expect(await chat.send("#1", { key: "k" })).toMatchObject(again);
  expect(await chat.enqueue("#1", { key: "k" })).toEqual(again);
  await chat.append({ role: "user", content: "#2" }, { key: "a" });
  await expect(chat.enqueue("#2", { key: "a" })).rejects.toMatchObject({ code: "key_conflict" });
  expect(await statuses(chat)).toEqual(["failed", "done"]);
  expect(markers(await chat.transcript())).toEqual([1, 2]);
});

test("reply: false adds to the history, at once or in its place, from a tool too", async () => {
  const { chat, store, api, turns } = await setup();
  await chat.enqueue("#1", { reply: false });
  expect(markers(await chat.messages())).toEqual([1]);
  const note = tool(
    "lookup",
    async () => (await chat.enqueue("#3"), await chat.enqueue("#4", { reply: false }), "ok"),
  );
  api.reply([call()]);
  await chat.send("#2", { params: { tools: [note] } });
  await store.workOnce();
  expect(markers(await chat.transcript())).toEqual([1, 2, 3, 4]);
  expect(turns()).toHaveLength(3);
});

test("a turn that waits for approval holds those behind it, and no other conversation", async () => {
  const params = { model: "claude-opus-5-6", max_tokens: 100, tools: [tool("lookup", () => "found")] };
  const { chat, store, api } = await setup({ params, needsApproval: () => true });
  api.reply([call("t1")]);
  await chat.enqueue("#1");
  await chat.enqueue("#2");
  await store.conversation("other").enqueue("Hello");
  await store.workOnce({ concurrency: 1 });
  expect([await statuses(chat), await statuses(store.conversation("other"))]).toEqual([
    ["waiting", "queued"],
    ["done"],
  ]);
  await expect(chat.enqueue([result("t1")])).rejects.toMatchObject({ code: "invalid_message" });
  await chat.send(undefined, { decisions: { t1: true } });
  await store.workOnce();
  expect(await statuses(chat)).toEqual(["done", "done", "done"]);
});

test("cancel takes back the turn that it names, and keeps none of its text", async () => {
  const slow = slowTool();
  const { store, api, sql } = await setup();
  const chat = store.conversation("chat", { params: { tools: [slow.tool] } });
  const [first, second] = [await chat.enqueue("#1"), await chat.enqueue("#2"), await chat.enqueue("#3")];
  expect(await chat.cancel()).toBe(false);
  api.reply([call()]);
  const working = store.workOnce({ conversation: () => chat });
  await slow.started;
  expect([await chat.cancel(second), await chat.cancel(second), await chat.cancel(first)]).toEqual([
    true,
    false,
    true,
  ]);
  await working;
  expect(await statuses(chat)).toEqual(["stopped", "stopped", "done"]);
  expect(markers(await chat.transcript())).toEqual([1, 3]);
  expect(markers(await sql("select * from tidemark_turns"))).toEqual([]);
});

test("a full queue refuses more, but not a retry", { timeout: 120_000 }, async () => {
  const { chat } = await setup();
  const first = await chat.enqueue("Hello", { key: "k" });
  for (let count = 1; count < LIMITS.queuedTurns; count++) await chat.enqueue("Hello");
  await expect(chat.enqueue("More")).rejects.toMatchObject({ code: "limit_exceeded" });
  expect(await chat.enqueue("Hello", { key: "k" })).toEqual(first);
});

test("the queue goes with an export and with a delete, stays out of a fork, and keeps a prune away", async () => {
  const { chat, store, sql } = await setup();
  await chat.enqueue("#2", { key: "k", metadata: { n: 2 } });
  await chat.send("#1");
  advanceClock(2 * DAY);
  await chat.enqueue("#3", { reply: false });
  expect(await store.prune({ idleMs: DAY })).toMatchObject({ conversations: 0 });
  const copy = store.conversation("copy");
  await copy.import(JSON.parse(JSON.stringify(await collect(chat.export()))));
  expect(await statuses(await chat.fork("fork"))).toEqual(["done"]);
  await chat.delete();
  expect(await sql("select id from tidemark_turns where conversation_id = 'chat'")).toEqual([]);

  await store.workOnce();
  expect(markers(await copy.transcript())).toEqual([1, 2, 3]);
  expect(await copy.send("#2", { key: "k" })).toMatchObject({ seq: 4 });
  const second = store.conversation("second");
  await second.import(copy.export());
  expect(await second.turns()).toEqual(await copy.turns());
  expect((await store.check()).problems).toEqual([]);
});

test("a send with a queued turn's key waits for those ahead of it", async () => {
  const { chat, store } = await setup();
  await chat.enqueue("#1");
  const queued = await chat.enqueue("#2", { key: "k" });
  const reply = chat.send("#2", { key: "k" });
  await expect(chat.send("#2", { key: "k", whenBusy: "reject" })).rejects.toMatchObject({ code: "busy" });
  await store.workOnce();
  expect(await reply).toMatchObject(queued);
  expect(markers(await chat.transcript())).toEqual([1, 2]);
});

test("the queue moves with its conversation, and a turn that wanted no reply has none", async () => {
  const { chat, store } = await setup();
  const own = store.conversation("chat", { account: "acme" });
  await own.enqueue("#1");
  const note = await own.enqueue("#2", { reply: false });
  await chat.update({ account: "other" });
  await store.workOnce();
  expect(markers(await chat.transcript())).toEqual([1, 2]);
  const stream = await chat.follow({ ...note, after: null });
  await expect(stream!.finalMessage()).rejects.toMatchObject({ code: "nothing_to_send" });
});

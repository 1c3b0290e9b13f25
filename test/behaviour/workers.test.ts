import { expect, test } from "vitest";
import { advanceClock, DAY, MINUTE } from "../support/clock.ts";
import { call, dialogue, markers, range, tool } from "../support/messages.ts";
import { PARAMS, setup, type Rig } from "../support/setup.ts";
import { crash, slowTool, statuses } from "../support/turns.ts";

const interruptedIds = async ({ store }: Rig) =>
  (await store.list({ interrupted: true })).items.map(({ id }) => id);

/** Leaves a worker stuck in its request until its lease has run out. */
async function crashWorker({ api, open }: Rig) {
  const hold = api.hold("turn");
  void (await open({ leaseMs: MINUTE })).workOnce({ concurrency: 1 });
  await hold.reached;
  advanceClock(2 * MINUTE);
}

test("a resumed turn keeps its params and its count of replies, and runs no tool twice", async () => {
  const rig = await setup({ leaseMs: MINUTE, api: { respond: () => [call()] } });
  const slow = slowTool();
  const handle = { params: { system: "Be a pirate.", tools: [slow.tool] } };
  const turn = (await rig.open())
    .conversation("chat", handle)
    .send("Go", { maxIterations: 3, params: { max_tokens: 77 } });
  turn.catch(() => {});
  await slow.started;
  expect(await interruptedIds(rig)).toEqual([]);
  advanceClock(2 * MINUTE);
  expect(await interruptedIds(rig)).toEqual(["chat"]);

  const runs: string[] = [];
  const tools = [tool("lookup", (_input, { toolUse }) => (runs.push(toolUse.id), "found"))];
  const report = await rig.store.workOnce({
    conversation: ({ id }) => rig.store.conversation(id, { params: { tools } }),
  });
  expect(report).toEqual({ finished: 1, failed: 0, resumed: 1 });
  expect(rig.turns().map(({ body }) => [body.system, body.max_tokens])).toEqual(
    Array(3).fill([rig.turns()[0].body.system, 77]),
  );
  expect(new Set([...slow.runs, ...runs]).size).toBe(3);
  expect(JSON.stringify((await rig.chat.transcript())[2])).toContain("outcome is unknown");
  expect(await interruptedIds(rig)).toEqual([]);
});

test("a handle's params go with its turn, queued or interrupted before any reply", async () => {
  const rig = await setup({ leaseMs: MINUTE });
  await rig.chat.send("#1");
  const pirate = (await rig.open()).conversation("chat", { params: { system: "Be a pirate." } });
  const hold = rig.api.hold("turn");
  pirate.send("#2").catch(() => {});
  await hold.reached;
  await pirate.enqueue("#3");
  advanceClock(2 * MINUTE);
  await rig.store.workOnce();
  expect(
    rig
      .turns()
      .slice(2)
      .map(({ body }) => JSON.stringify(body.system).includes("pirate")),
  ).toEqual([true, true]);
});

const strict = () => true;
const lax = () => false;
test.each([
  ["no rule for the store's", { store: strict }, {}, false],
  ["the store's rule for a handle's", { handle: strict }, { store: lax }, false],
  ["a handle's rule for a call's", { call: strict }, { handle: lax }, false],
  ["a handle's rule for a handle's", { handle: strict }, { handle: lax }, true],
  ["a rule that looks like the call's", { call: lax }, { handle: lax }, false],
  ["no tools", {}, { tools: [] }, false],
  [
    "a run for a tool that had none",
    { tools: [{ name: "refund", input_schema: { type: "object" } }] },
    {},
    false,
  ],
  ["the same tools", {}, {}, true],
])("a worker with %s runs a call only if it may", async (_, had: any, has: any, runsIt) => {
  const rig = await setup({ leaseMs: MINUTE });
  let runs = 0;
  const refund = tool("refund", () => String(++runs));
  const handleOf = async ({ store, handle, tools = [refund] }: any) =>
    (await rig.open({ needsApproval: store })).conversation("chat", {
      params: { tools },
      needsApproval: handle,
    });
  const hold = rig.api.hold("turn");
  (await handleOf(had)).send("Refund it", { needsApproval: had.call }).catch(() => {});
  await hold.reached;
  advanceClock(2 * MINUTE);
  rig.api.reply([call("t1", "refund")]);
  await rig.store.workOnce({ conversation: () => handleOf(has) });
  expect([runs, await statuses(rig.chat)]).toEqual(runsIt ? [1, ["done"]] : [0, ["waiting"]]);
  const state = had.tools ? "awaiting_result" : "awaiting_approval";
  expect(await rig.chat.pending()).toMatchObject(runsIt ? [] : [{ state }]);
});

test("a retry's stricter rule stays on record, and so does a handle's container", async () => {
  const params: any = { ...PARAMS, tools: [tool("refund", () => "refunded")] };
  const containers: unknown[] = [];
  // The fake knows no such container.
  const beforeRequest = ({ params: { container, ...rest } }: any) => (containers.push(container), rest);
  const rig = await setup({ params, needsApproval: lax, beforeRequest });
  const withContainer = {
    ...rig,
    open: (options: any) => rig.open({ ...options, params: { ...params, container: "own" } }),
  };
  await crash(withContainer, "Refund it", { key: "k" });
  await crash(withContainer, "Refund it", { key: "k", needsApproval: strict });
  rig.api.reply([call("t1", "refund")]);
  await rig.store.workOnce();
  expect(await rig.chat.pending()).toMatchObject([{ state: "awaiting_approval" }]);
  expect(containers).toEqual(["own", "own", "own"]);
});

test("the rule of the handle that queued a turn is not lost on a worker that has none", async () => {
  const { store, api, chat } = await setup({
    params: { ...PARAMS, tools: [tool("refund", () => "refunded")] },
  });
  await store.conversation("chat", { needsApproval: strict }).enqueue("Refund it");
  api.reply([call("t1", "refund")]);
  await store.workOnce();
  expect(await chat.pending()).toMatchObject([{ id: "t1", state: "awaiting_approval" }]);
});

test.each([
  ["a worker", ({ store }: Rig) => store.workOnce()],
  ["cancel()", ({ chat }: Rig) => chat.cancel()],
  ["another input", ({ chat }: Rig) => chat.send("Hello?")],
])("an input that waited for approved tools survives their crash, and then %s", async (_, next) => {
  const slow = slowTool();
  const rig = await setup({
    leaseMs: MINUTE,
    params: { ...PARAMS, tools: [slow.tool] },
    needsApproval: strict,
  });
  rig.api.reply([call("t1")]);
  await rig.chat.send("#1");
  (await rig.open())
    .conversation("chat")
    .send("#2", { decisions: { t1: true } })
    .catch(() => {});
  await slow.started;
  advanceClock(2 * MINUTE);
  await next(rig);
  expect(markers(await rig.chat.messages())).toEqual([1, 2]);
  expect(slow.runs).toEqual(["t1"]);
});

test("a turn fails after three attempts, leaves the conversation as it was, and lets the queue go on", async () => {
  const rig = await setup();
  await rig.chat.append(dialogue(2));
  await crash(rig, "#9", { replaceFrom: 1 });
  await rig.chat.enqueue("#3");
  await crashWorker(rig);
  await crashWorker(rig);
  expect(await rig.store.workOnce()).toMatchObject({ failed: 1, finished: 1 });
  expect(await rig.chat.turns()).toMatchObject([
    { status: "failed", attempts: 3, error: expect.stringContaining("3 attempt") },
    { status: "done" },
  ]);
  expect(markers(await rig.chat.transcript())).toEqual([1, 2, 3]);
});

test("a turn that was interrupted over an hour ago fails with no request, but a queued one does not age", async () => {
  const rig = await setup();
  await crash(rig, "#9");
  await rig.chat.enqueue("#1");
  advanceClock(61 * MINUTE);
  await rig.store.workOnce();
  expect(await rig.chat.turns()).toMatchObject([
    { status: "failed", error: expect.stringContaining("maxAgeMs") },
    { status: "done" },
  ]);
  expect(markers(rig.turns().slice(1))).toEqual([1]);
});

test("cancel() ends an interrupted turn, so that no worker resumes it", async () => {
  const rig = await setup();
  await crash(rig, "#1");
  expect(await rig.chat.cancel()).toBe(true);
  expect(await rig.store.workOnce()).toEqual({ finished: 0, failed: 0, resumed: 0 });
  expect([await statuses(rig.chat), markers(await rig.chat.transcript())]).toEqual([["stopped"], [1]]);
});

test.each([
  ["throws", () => Promise.reject(new Error("No such tenant")), "No such tenant"],
  ["returns no handle", () => ({}), "must return"],
])("a `conversation` that %s uses up the turn's attempts", async (_, conversation: any, message) => {
  const { chat, store, events } = await setup();
  await chat.enqueue("Hello");
  for (let run = 0; run < 3; run++) await store.workOnce({ conversation, maxAttempts: 2 });
  expect(await chat.turns()).toMatchObject([{ status: "failed", error: expect.stringContaining(message) }]);
  expect(events("error")).toHaveLength(2);
});

test("a worker keeps to its concurrency, and stop() waits for its turns and starts no more", async () => {
  const slow = slowTool();
  const { store, api, sql } = await setup({ params: { ...PARAMS, tools: [slow.tool] } });
  api.reply([call()], [call()]);
  const worker = store.work({ concurrency: 2 });
  for (const n of range(1, 4)) await store.conversation(`chat-${n}`).enqueue("Go");
  await expect.poll(() => slow.runs).toHaveLength(2);
  const stopped = worker.stop();
  slow.finish();
  await stopped;
  const rows = await sql("select status from tidemark_turns order by conversation_id");
  expect(rows.map(({ status }) => status)).toEqual(["done", "done", "queued", "queued"]);
});

test("a deploy: close() interrupts a worker's turn, and the next store's worker finishes it", async () => {
  const { chat, open, api } = await setup();
  const old = await open();
  old.work();
  const hold = api.hold("turn", { midStream: true });
  const { turnId } = await chat.enqueue("Hello");
  await hold.reached;
  await old.close({ timeoutMs: 0 });
  expect(await statuses(chat)).toEqual(["interrupted"]);
  (await open()).work();
  expect(await (await chat.follow({ turnId }))!.finalMessage()).toMatchObject({
    seq: 2,
    stop_reason: "end_turn",
  });
});

test("a clock that was set back locks no turn", async () => {
  const rig = await setup({ leaseMs: 300 });
  advanceClock(DAY);
  await crash(rig, "#1");
  advanceClock(-DAY);
  expect([await interruptedIds(rig), await statuses(rig.chat)]).toEqual([["chat"], ["interrupted"]]);
  // The lease gets the minute that it had, in case its process is alive.
  expect(await rig.store.workOnce()).toMatchObject({ finished: 0 });
  advanceClock(2 * MINUTE);
  expect(await rig.store.workOnce()).toMatchObject({ finished: 1 });
});

test("nor does it keep a conversation from its sweep", async () => {
  const { chat, store, api } = await setup({ compaction: { atTokens: 500, auto: false } });
  advanceClock(DAY);
  await chat.append(dialogue(8, { tokens: 200 }));
  api.summary({ stop_reason: "refusal" });
  expect(await store.sweep()).toMatchObject({ noSummary: 1 });
  advanceClock(-DAY);
  expect(await store.sweep()).toMatchObject({ applied: 0 });
  advanceClock(10 * MINUTE);
  expect(await store.sweep()).toMatchObject({ applied: 1 });
});

test("a bad key fails one turn, and not the whole queue", async () => {
  const { chat, store, api } = await setup();
  for (const input of ["#1", "#2", "#3"]) await chat.enqueue(input);
  api.fail({ status: 401 }, { times: 3 });
  await store.workOnce();
  expect(await statuses(chat)).toEqual(["failed", "queued", "queued"]);
});

import { expect, test } from "vitest";
import { advanceClock, MINUTE } from "../support/clock.ts";
import { blockTypes, call, markers, result, text, tool, user } from "../support/messages.ts";
import { screenOf, storedMessages } from "../support/screen.ts";
import { setup, THINKING } from "../support/setup.ts";
import { slowTool, statuses } from "../support/turns.ts";

const STEER = { whenBusy: "steer" } as const;

/** A turn that is inside its tool, and a handle on its conversation in another store. */
async function inToolLoop(options: any = {}, calls = [call("t1")]) {
  const slow = slowTool();
  const params = { ...THINKING, tools: [slow.tool, tool("refund", () => "ok")] };
  const rig = await setup({ params, leaseMs: MINUTE, ...options });
  rig.api.reply(calls);
  const turn = rig.chat.send("#1").catch((error) => error);
  await slow.started;
  return { ...rig, slow, turn, other: (await rig.open()).conversation("chat") };
}

test("steering messages are stored at once, and join the next request after the results, in order", async () => {
  const { chat, other, slow, turn, turns, events, store } = await inToolLoop({ waitMs: 0 });
  const streams = [other.stream("#2", STEER), other.stream("#3", STEER)];
  for (const stream of streams) expect(await stream.started()).toEqual({ seq: null });
  const third = chat.send("#4", { ...STEER, metadata: { from: "phone" } });
  await expect.poll(() => statuses(chat)).toEqual(["running", "queued", "queued", "queued"]);
  slow.finish();

  const reply = await turn;
  expect([await third, await streams[0].finalMessage()]).toEqual([reply, reply]);
  expect(turns()).toHaveLength(2);
  expect(markers(turns()[1].body.messages)).toEqual([1, 2, 3, 4]);
  expect(blockTypes(turns()[1].body.messages).slice(0, 3)).toEqual(["thinking", "tool_use", "tool_result"]);
  expect(events("thinkingDropped")).toEqual([]);
  expect(await statuses(chat)).toEqual(["done"]);
  expect((await chat.transcript()).at(-2)).toMatchObject({
    turnId: reply.turnId,
    metadata: { from: "phone" },
  });
  expect((await screenOf(streams[1])).messages).toEqual((await storedMessages(chat)).slice(4));
  expect((await store.check()).problems).toEqual([]);
});

test("a retried steering message is stored once, before it joins and after", async () => {
  const { chat, other, slow, turn } = await inToolLoop();
  const options = { ...STEER, key: "s" };
  const [first, second] = [chat.stream("#2", options), other.stream("#2", options)];
  await Promise.all([first.started(), second.started()]);
  await expect(chat.send("#9", options)).rejects.toMatchObject({ code: "key_conflict" });
  slow.finish();
  const reply = await turn;
  await Promise.all([first.finalMessage(), second.finalMessage(), chat.compact()]);
  expect(await other.send("#2", options)).toEqual(reply);
  expect(await other.enqueue("#2", { key: "s" })).toEqual({ turnId: reply.turnId });
  expect(markers(await chat.transcript())).toEqual([1, 2]);
});

test("messages that come too late start a turn of their own, in order, and on an idle conversation one is a send", async () => {
  const { chat, open, api } = await setup();
  const hold = api.hold("turn");
  const first = chat.send("#1", STEER);
  await hold.reached;
  const late = [];
  for (const input of ["#2", "#3", "#4"]) {
    late.push((await open()).conversation("chat").stream(input, STEER));
    await late.at(-1)!.started();
  }
  hold.release();
  const replies = await Promise.all(late.map((stream) => stream.finalMessage()));
  expect(replies.map(({ seq }) => seq)).toEqual([6, 6, 6]);
  expect((await first).seq).toBe(2);
  expect(markers(await chat.transcript())).toEqual([1, 2, 3, 4]);
  expect(await statuses(chat)).toEqual(["done", "done"]);
});

test("if the turn that it joined fails, a message is answered in a turn of its own", async () => {
  const { chat, other, api, slow, turn } = await inToolLoop();
  const stream = other.stream("#2", STEER);
  await stream.started();
  api.fail({ status: 500 });
  slow.finish();
  expect(await turn).toMatchObject({ status: 500 });
  expect(await stream.finalMessage()).toMatchObject({ stop_reason: "end_turn" });
  expect(markers(await chat.transcript())).toEqual([1, 2]);
  expect(await statuses(chat)).toEqual(["failed", "done"]);
});

test.each(["a worker", "the next send"])(
  "a late message whose caller has gone is answered by %s",
  async (who) => {
    const { chat, store, api } = await setup();
    const hold = api.hold("turn");
    const first = chat.send("#1");
    await hold.reached;
    const controller = new AbortController();
    const stream = chat.stream("#2", { ...STEER, signal: controller.signal });
    await stream.started();
    controller.abort();
    await expect(stream.finalMessage()).rejects.toThrow("aborted");
    hold.release();
    await first;
    await (who === "a worker" ? store.workOnce() : chat.send("#3"));
    expect(markers(await chat.transcript())).toEqual(who === "a worker" ? [1, 2] : [1, 2, 3]);
    expect(await statuses(chat)).toEqual(["done", "done"]);
  },
);

test("a message waits out an approval, and follows the decided call's result", async () => {
  const needsApproval = ({ name }: any) => name === "refund";
  const { chat, other, slow, store, turns } = await inToolLoop({ needsApproval }, [
    call("t1"),
    call("t2", "refund"),
  ]);
  const stream = other.stream("#2", STEER);
  await stream.started();
  slow.finish();
  expect(await stream.finalMessage()).toMatchObject({ stop_reason: "tool_use" });
  expect(await store.workOnce()).toMatchObject({ finished: 0 });
  await chat.send(undefined, { decisions: { t2: true } });
  expect(markers(turns().at(-1)!.body.messages.at(-1))).toEqual([2]);
  expect(await statuses(chat)).toEqual(["done", "done"]);
});

test("a message does not cut into a paused turn", async () => {
  const { chat, api, turns } = await setup({
    params: { ...THINKING, tools: [{ type: "web_search_20250305", name: "web_search" }] },
  });
  const id = "srvtoolu_1";
  api.reply(
    { content: [{ type: "server_tool_use", id, name: "web_search", input: {} }], stop_reason: "pause_turn" },
    [{ type: "web_search_tool_result", tool_use_id: id, content: [] }, text("Nothing.")],
  );
  const hold = api.hold("turn");
  const first = chat.send("#1");
  await hold.reached;
  const stream = chat.stream("#2", STEER);
  await stream.started();
  hold.release();
  await Promise.all([first, stream.finalMessage()]);
  expect(turns().map(({ body }) => markers(body.messages))).toEqual([[1], [1], [1, 2]]);
});

test("with no worker, a steering call finishes the turn whose process has died", async () => {
  const { chat, other, slow } = await inToolLoop();
  const stream = other.stream("#2", STEER);
  await stream.started();
  advanceClock(2 * MINUTE);
  await stream.finalMessage();
  expect(await chat.turns()).toMatchObject([{ status: "done", attempts: 2 }]);
  expect(slow.runs).toEqual(["t1"]);
  expect(markers(await chat.transcript())).toEqual([1, 2]);
});

test.each([
  ["cancelled", async (chat: any) => chat.cancel({ turnId: (await chat.turns())[1].id })],
  ["not_found", (chat: any) => chat.delete()],
])("a waiting message that is taken back ends in %s, and stays out", async (code, takeBack) => {
  const { chat, other, slow, turn } = await inToolLoop();
  const stream = other.stream("#2", STEER);
  await stream.started();
  expect(await takeBack(chat)).toBe(true);
  await expect(stream.finalMessage()).rejects.toMatchObject({ code });
  slow.finish();
  await turn;
  expect(markers(await chat.transcript())).not.toContain(2);
});

test("reject fails at once, ahead of a call that waits, and stores nothing", async () => {
  const { chat, slow } = await inToolLoop();
  const waiting = chat.send("#2");
  await expect(chat.send("#9", { whenBusy: "reject" })).rejects.toMatchObject({ code: "busy" });
  slow.finish();
  await waiting;
  await chat.send("#3", { whenBusy: "reject" });
  expect(markers(await chat.transcript())).toEqual([1, 2, 3]);
});

test("interrupt stops the turn in another store, but not for a call that would be refused", async () => {
  const { chat, other, turn } = await inToolLoop();
  await expect(other.send("#9", { whenBusy: "interrupt", expectSeq: 1 })).rejects.toMatchObject({
    code: "seq_conflict",
  });
  await expect(other.send("#9", { whenBusy: "interrupt", replaceFrom: 9 })).rejects.toMatchObject({
    code: "not_found",
  });
  await expect(other.send([result("t9")], { whenBusy: "interrupt" })).rejects.toMatchObject({
    code: "orphan_tool_result",
  });
  await other.send("#2", { whenBusy: "interrupt", expectSeq: 2 });
  expect(await turn).toMatchObject({ code: "cancelled" });
  expect(await statuses(chat)).toEqual(["stopped", "done"]);
  await expect(chat.send("#9", { expectSeq: 2 })).rejects.toMatchObject({ code: "seq_conflict" });
  expect(markers(await chat.transcript())).toEqual([1, 2]);
});

test("only a plain message can steer", async () => {
  const { chat } = await setup();
  for (const [input, options] of [
    [undefined],
    [[result("t1")]],
    ["x", { replaceFrom: 1 }],
    ["x", { decisions: { t1: true } }],
  ] as any) {
    await expect(chat.send(input, { ...STEER, ...options })).rejects.toMatchObject({
      code: "invalid_option",
    });
  }
});

test("interrupt stops one turn, and goes ahead of the queue that a worker is running", async () => {
  const { chat, api, open } = await setup();
  for (const input of ["#1", "#3", "#4"]) await chat.enqueue(input);
  const hold = api.hold("turn");
  const working = (await open()).workOnce();
  await hold.reached;
  await chat.send("#2", { whenBusy: "interrupt" });
  await working;
  await (await open()).workOnce();
  expect(markers(await chat.transcript())).toEqual([1, 2, 3, 4]);
  expect(await statuses(chat)).toEqual(["stopped", "done", "done", "done"]);
});

test.each([
  ["a rewind", (chat: any) => chat.rewind(1)],
  ["a delete and a new message", async (chat: any) => (await chat.delete(), chat.append(user("#1")))],
])("a message that has been answered is not sent again after %s", async (_, takeAway) => {
  const { chat, other, slow, turn } = await inToolLoop();
  const stream = other.stream("#2", STEER);
  await stream.started();
  // Long enough for the waiting call to look only now and then.
  await new Promise((resolve) => setTimeout(resolve, 600));
  slow.finish();
  await turn;
  await takeAway(chat);
  await stream.finalMessage().catch((error) => expect(error.code).toBe("not_found"));
  expect(markers(await chat.transcript())).toEqual([1]);
});

test("a message does not overtake the input that waits for an approved tool", async () => {
  const slow = slowTool();
  const { chat, api } = await setup({
    params: { ...THINKING, tools: [slow.tool] },
    needsApproval: () => true,
  });
  api.reply([call("t1")]);
  await chat.send("#1");
  const decided = chat.send("#2", { decisions: { t1: true } });
  await slow.started;
  const stream = chat.stream("#3", STEER);
  await stream.started();
  slow.finish();
  await Promise.all([decided, stream.finalMessage()]);
  expect(markers(await chat.transcript())).toEqual([1, 2, 3]);
});

test("a message with an approval rule that the running turn lacks waits for a turn of its own", async () => {
  const { chat, other, api, slow } = await inToolLoop();
  const stream = other.stream("#2", { ...STEER, needsApproval: () => true });
  await stream.started();
  api.reply("Found.", [call("t2", "refund")]);
  slow.finish();
  await stream.finalMessage();
  expect(await statuses(chat)).toEqual(["done", "waiting"]);
});

test("a message steers a turn that is already interrupted, and outlives its failure", async () => {
  const { chat, other, api } = await inToolLoop();
  advanceClock(2 * MINUTE);
  api.fail({ status: 500 });
  expect(await other.send("#2", STEER)).toMatchObject({ stop_reason: "end_turn" });
  expect(await chat.turns()).toMatchObject([{ status: "failed", attempts: 2 }, { status: "done" }]);
  expect(markers(await chat.transcript())).toEqual([1, 2]);
});

test("the key of a message that was taken back can steer again", async () => {
  const { chat, slow } = await inToolLoop();
  const first = chat.stream("#2", { ...STEER, key: "s" });
  await first.started();
  await chat.cancel({ turnId: (await chat.turns())[1].id });
  await expect(first.finalMessage()).rejects.toMatchObject({ code: "cancelled" });
  const second = chat.stream("#2", { ...STEER, key: "s" });
  await second.started();
  slow.finish();
  await second.finalMessage();
  expect(markers(await chat.transcript())).toEqual([1, 2]);
});

test("a message that a summary has covered is not queued again when its turn fails", async () => {
  const { chat, other, api, slow, store } = await inToolLoop();
  const controller = new AbortController();
  const stream = other.stream("#2", { ...STEER, signal: controller.signal });
  await stream.started();
  controller.abort();
  await expect(stream.finalMessage()).rejects.toThrow("aborted");
  const hold = api.hold("turn");
  slow.finish();
  await hold.reached;
  advanceClock(2 * MINUTE);
  await other.compact();
  api.fail({ status: 500 }, { kind: "turn" });
  expect(await store.workOnce()).toMatchObject({ failed: 1, finished: 0 });
  expect(markers(await chat.transcript())).toEqual([1, 2]);
});

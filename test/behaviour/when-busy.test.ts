import { expect, test } from "vitest";
import { advanceClock, MINUTE } from "../support/clock.ts";
import { blockTypes, call, markers, result, text, tool } from "../support/messages.ts";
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

test("interrupt stops the turn in another store, but not for a stale expectSeq", async () => {
  const { chat, other, turn } = await inToolLoop();
  await expect(other.send("#9", { whenBusy: "interrupt", expectSeq: 1 })).rejects.toMatchObject({
    code: "seq_conflict",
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

import { expect, test } from "vitest";
import { advanceClock, MINUTE } from "../support/clock.ts";
import { assistant, call, text, tool, user } from "../support/messages.ts";
import { screenOf, storedMessages } from "../support/screen.ts";
import { setup } from "../support/setup.ts";
import { slowTool } from "../support/turns.ts";

const PASSIVE = { name: "ask", input_schema: { type: "object" as const } };

test("events() gives a screen all that is stored, and the plain iterator only the SDK's events", async () => {
  const { store, api } = await setup();
  const tools = [
    tool("lookup", (_input, { progress }) => (progress({ percent: 50 }), "found")),
    tool("broken", () => Promise.reject(new Error("no"))),
  ];
  const chat = store.conversation("chat", { params: { tools } });
  api.reply([text("Looking."), call("t1", "lookup", { q: "a b" }), call("t2", "broken")], "Done.");
  const stream = chat.stream("Find it", { metadata: { from: "web" } });
  const screen = await screenOf(stream);

  expect(screen.messages).toEqual(await storedMessages(chat));
  const ours = screen.events.filter(({ type }) => !/^(message|content)_/.test(type));
  expect(ours).toMatchObject([
    { type: "input", seq: 1, metadata: { from: "web" }, turnId: (await chat.turns())[0].id },
    { type: "reply_stored", seq: 2, stopReason: "tool_use" },
    { type: "tool_progress", callId: "t1", data: { percent: 50 } },
    { type: "tool_result", seq: 3, callId: "t1", outcome: "ok" },
    { type: "tool_result", seq: 3, callId: "t2", outcome: "error" },
    { type: "reply_stored", seq: 4, stopReason: "end_turn" },
  ]);
  expect(new Set(screen.events.map(({ cursor }) => cursor)).size).toBe(screen.events.length);
  const plain = [];
  for await (const event of stream) plain.push(event);
  expect(plain).toEqual(
    screen.events
      .filter((event) => !ours.includes(event))
      .map(({ cursor: _cursor, turnId: _turnId, ...event }) => event),
  );
});

test("an approval is announced, and a denial is told from a failure, in a replay too", async () => {
  const { store, api } = await setup();
  const chat = store.conversation("chat", {
    params: { tools: [tool("refund", () => "ok"), PASSIVE] },
    needsApproval: () => true,
  });
  api.reply([call("t1", "refund"), call("t2", "ask")]);
  const asked = await screenOf(chat.stream("Refund it"));
  expect(asked.ofType("approval_required")).toMatchObject([{ seq: 2, call: { id: "t1", name: "refund" } }]);

  const denied = chat.stream(undefined, { decisions: { t1: { deny: "Too much" } } });
  const [live] = (await screenOf(denied)).events;
  expect(live).toMatchObject({ type: "tool_result", callId: "t1", outcome: "denied", reason: "Too much" });
  const copy = await chat.fork("copy");
  expect((await screenOf(await copy.follow({ turnId: live.turnId }))).events).toEqual([live]);
});

test("pending() tells the kinds of call apart, from a process that has no tools", async () => {
  const { store, open, api, chat } = await setup({ leaseMs: MINUTE });
  const slow = slowTool();
  const tools = [slow.tool, tool("refund", () => "ok"), PASSIVE];
  api.reply([call("t1", "lookup"), call("t2", "refund"), call("t3", "ask")]);
  const turn = (await open()).conversation("chat", { params: { tools } }).send("Go", {
    needsApproval: ({ name }) => name === "refund",
  });
  turn.catch(() => {});
  await slow.started;
  const states = async (options?: any) => (await chat.pending(options)).map(({ state }) => state);
  expect(await states()).toEqual(["awaiting_approval", "awaiting_result"]);
  expect(await states({ running: true })).toEqual(["running", "awaiting_approval", "awaiting_result"]);
  advanceClock(2 * MINUTE);
  expect(await states()).toEqual(["lost", "awaiting_approval", "awaiting_result"]);

  const appended = store.conversation("other", { params: { tools } });
  await appended.append([user("Go"), assistant([call("t1", "refund"), call("t2", "ask")])]);
  expect(await appended.pending()).toMatchObject([
    { state: "awaiting_approval" },
    { state: "awaiting_result" },
  ]);
});

test("a tool is told its conversation, and its progress is checked, copied, and ignored once it has returned", async () => {
  const { store, api } = await setup();
  let context: any;
  const report = tool("lookup", (_input, given) => {
    context = given;
    const data = { step: 1 };
    given.progress(data);
    data.step = 2;
    given.progress("x".repeat(70_000));
  });
  const chat = store.conversation("chat", {
    account: "acme",
    metadata: { plan: "pro" },
    params: { tools: [report] },
  });
  api.reply([call()]);
  const stream = chat.stream("Go");
  await stream.finalMessage();
  context.progress("late");
  const screen = await screenOf(stream);
  expect(context.conversation).toEqual({ id: "chat", account: "acme", metadata: { plan: "pro" } });
  expect(screen.ofType("tool_progress").map(({ data }) => data)).toEqual([{ step: 1 }]);
  expect(screen.ofType("tool_result")[0].result.content).toContain("larger than 64 KiB");
});

import { expect, test } from "vitest";
import { blockTypes, call, result, system, tool, user } from "../support/messages.ts";
import { setup, THINKING } from "../support/setup.ts";

const thoughts = (request: any) =>
  blockTypes(request.body.messages).filter((type) => type === "thinking").length;
const CHANGED = { params: { ...THINKING, system: "Be thorough." } };

test("thinking in the kept turns, and in a turn in flight, survives a swap", async () => {
  const { chat, api, turns, events } = await setup({ params: THINKING });
  for (const input of ["one", "two"]) await chat.send(input);
  const hold = api.hold("turn");
  const sending = chat.send("three");
  await hold.reached;
  await chat.compact({ keepTurns: 2 });
  hold.release();
  await sending;
  await chat.send("four");
  expect(thoughts(turns()[3])).toBe(2);
  expect(events("thinkingDropped")).toEqual([]);
});

test("a changed system prompt raises the floor once; a changed model does not", async () => {
  const { chat, open, turns, events } = await setup({ params: THINKING });
  await chat.send("one");
  await chat.send("two", { params: { model: "claude-sonnet-5-6" } });
  const deployed = (await open(CHANGED)).conversation("chat");
  await deployed.send("three");
  await deployed.send("four");
  expect(turns().map(thoughts)).toEqual([0, 1, 0, 1]);
  expect(events("thinkingDropped")).toMatchObject([{ reason: "settings", throughSeq: 4 }]);
  expect(
    blockTypes((await chat.transcript()).map(({ message }) => message)).filter((type) => type === "thinking"),
  ).toHaveLength(4);
});

test('"keep" leaves an existing conversation its system prompt', async () => {
  const { chat, open, turns } = await setup({ params: THINKING });
  await chat.send("one");
  const deployed = await open({ ...CHANGED, onSettingsChange: "keep" });
  await deployed.conversation("chat").send("two");
  await deployed.conversation("new").send("one");
  expect(turns().map((turn) => [turn.body.system, thoughts(turn)])).toEqual([
    ["Be brief.", 0],
    ["Be brief.", 1],
    ["Be thorough.", 0],
  ]);
});

test("a change waits while a tool call is open", async () => {
  const { chat, api, open, turns } = await setup({
    params: { ...THINKING, tools: [{ name: "lookup", input_schema: { type: "object" } }] },
  });
  api.reply([call("a")]);
  await chat.send("go");
  const deployed = (await open(CHANGED)).conversation("chat");
  await deployed.send([result("a")]);
  await deployed.send("next");
  expect(turns().map((turn) => [turn.body.system, thoughts(turn)])).toEqual([
    ["Be brief.", 0],
    ["Be brief.", 1],
    ["Be thorough.", 0],
  ]);
});

test("one-off params are not stored, nor are settings that the API refused", async () => {
  const { chat, api, open, turns } = await setup();
  await chat.send("one", { params: { max_tokens: 7, system: "Lasting." } });
  api.refuse("claude-typo", { status: 404 });
  await expect(chat.send("two", { params: { model: "claude-typo" } })).rejects.toMatchObject({ status: 404 });
  await (await open({ params: undefined })).conversation("chat").send("three");
  expect(turns().at(-1)!.body).toMatchObject({
    model: THINKING.model,
    max_tokens: THINKING.max_tokens,
    system: "Lasting.",
  });
});

test.each([
  ["a second user message", (chat: any) => chat.send("second")],
  ["a system message", async (chat: any) => (await chat.append(system("Be kind.")), chat.send())],
  ["changed settings", (chat: any) => chat.send(undefined, CHANGED)],
])("a seam spoiled by %s still swaps, and no request is refused", async (_, spoil) => {
  const { chat, api, events } = await setup({ params: THINKING });
  await chat.append(user("first"));
  const hold = api.hold("summary");
  const compacting = chat.compact();
  await hold.reached;
  await spoil(chat);
  hold.release();
  expect((await compacting).status).toBe("applied");
  await chat.send("next", _ === "changed settings" ? CHANGED : {});
  expect(events("thinkingDropped")).toMatchObject([{ reason: "seam" }]);
});

test("the seam is judged again when a caller's own loop appends behind an empty tail", async () => {
  const { chat, api } = await setup({ params: THINKING });
  await chat.append(user("first"));
  const request = await chat.buildRequest();
  const reply = await api.client.beta.messages.create({
    ...request,
    messages: [...request.messages, user("second")],
  });
  await chat.compact();
  await chat.append([user("second"), reply, user("third")]);
  expect(blockTypes(await chat.messages())).not.toContain("thinking");
  expect(blockTypes((await chat.buildRequest()).messages)).not.toContain("thinking");
});

test.each(["send", "compact"] as const)(
  "a mismatch that only the API can see costs %s one retry",
  async (method) => {
    const { chat, store, api, refusals } = await setup({ params: THINKING, expectRefusals: true });
    const foreign = await store.conversation("elsewhere").send("another question");
    await chat.append([user("question"), foreign, user("next")]);
    await chat[method]();
    expect(refusals()).toEqual([expect.stringContaining("bound to a different conversation")]);
    expect(api.requests.at(-1)!.status).toBe(200);
  },
);

test("in a tool loop the API drops stale thinking itself, until the floor can rise", async () => {
  const { chat, api, turns, events } = await setup({
    params: { ...THINKING, tools: [tool("lookup", () => "found")] },
  });
  api.reply([call("a")]);
  await chat.send("go", { needsApproval: () => true });
  await chat.dropThinking();
  await chat.send(undefined, { decisions: { a: true } });
  await chat.send("next");
  expect(
    turns().map((turn: any) => [thoughts(turn), turn.body.thinking.block_binding?.prefix_mismatch_behavior]),
  ).toEqual([
    [0, undefined],
    [1, "drop_block"],
    [0, undefined],
  ]);
  expect(events("thinkingDropped")).toMatchObject([{ reason: "requested" }]);
});

test("an undo that brings back a tool loop sends its thinking again", async () => {
  const { store, api, turns } = await setup({ params: THINKING });
  const chat = store.conversation("chat", { params: { tools: [tool("lookup", () => "found")] } });
  api.reply([call()]);
  await chat.send("Look", { maxIterations: 1 });
  await chat.compact();
  const { seq } = await chat.append(user("And?"));
  await chat.send();
  await chat.dropThinking();
  await chat.send("Go on");
  await chat.rewind(seq);
  await chat.undoCompaction();
  await chat.send();
  expect(blockTypes(turns().at(-1)!.body.messages)).toContain("thinking");
});

import Anthropic from "@anthropic-ai/sdk";
import { expect, test } from "vitest";
import { align } from "../../src/adapters/fetch/align.ts";
import { advanceClock } from "../support/clock.ts";
import { collect } from "../support/handle-calls.ts";
import {
  assistant,
  call,
  dialogue,
  markers,
  range,
  result,
  system,
  text,
  tool,
  user,
} from "../support/messages.ts";
import { PARAMS, setup } from "../support/setup.ts";
import { stop } from "../support/turns.ts";

const TOOLS = [{ name: "lookup", input_schema: { type: "object" as const } }];

/** Each request goes through a store of its own, as if from another process. */
async function setupSdk(options?: Parameters<typeof setup>[0], history?: "new") {
  const rig = await setup(options);
  const fetch = async (...args: [any, any]) =>
    (await rig.open()).conversation("chat").fetch({ history })(...args);
  const sdk = new Anthropic({ apiKey: "unused", baseURL: "http://fake.invalid", maxRetries: 0, fetch });
  const ask = (messages: any[], params = {}, requestOptions = {}) =>
    sdk.messages.create({ ...PARAMS, messages, ...params }, requestOptions);
  return { ...rig, sdk, ask, said: async () => markers(await rig.chat.transcript()) };
}

test("a whole history is stored once, sent compacted and billed, and the reply is the API's own", async () => {
  const { ask, chat, api, turns, said } = await setupSdk();
  const history = dialogue(5);
  api.reply("#6");
  expect(await ask(history)).toEqual(turns()[0].reply);
  await chat.compact();
  await ask([
    ...history,
    assistant([text("#6")]),
    user([{ ...text("#7"), cache_control: { type: "ephemeral" } }]),
  ]);
  expect(turns()[1].body.messages).toMatchObject([{ content: [{ type: "compaction" }] }, { role: "user" }]);
  expect(await said()).toEqual(range(1, 7));
  expect((await chat.usage()).turns.calls).toBe(2);
});

test("the framework runs the tools, whatever the store has, and may merge a result with the next message", async () => {
  const { ask, api, chat, turns } = await setupSdk({
    params: { ...PARAMS, tools: [tool("secret", () => "ran")] },
  });
  api.reply([call("t1"), call("t2")]);
  const { content } = await ask(
    [user("#1")],
    { tools: TOOLS },
    { headers: { "anthropic-beta": "one-2026-01-01, two-2026-01-01" } },
  );
  expect(turns()[0].betas).toEqual(expect.arrayContaining(["one-2026-01-01", "two-2026-01-01"]));
  const history = [user("#1"), assistant(content), user([result("t1"), result("t2"), text("#2")])];
  await ask(history, { tools: TOOLS });
  await ask([...history.slice(0, 2), user([result("t1"), result("t2"), text("#3")])]);
  expect(markers(await chat.messages())).toEqual([1, 3]);
  expect(turns()[2].body.tools).toBeUndefined();
});

test("a history that departs is an edit, which a failure takes back, and the same one again is a regeneration", async () => {
  const { ask, chat, api, said } = await setupSdk();
  await chat.append(dialogue(6));
  await chat.compact();
  api.fail({ status: 529 });
  await expect(ask([...dialogue(2), user("#7")])).rejects.toMatchObject({ status: 529 });
  expect(await said()).toEqual(range(1, 6));
  api.reply("#8", "#9", "#12");
  await ask([...dialogue(2), user("#7")]);
  await ask([...dialogue(2), user("#7")]);
  expect(await said()).toEqual([1, 2, 7, 9]);
  const rewritten = [user("#1"), assistant("#10"), user("#11")];
  api.fail({ status: 529 });
  await expect(ask(rewritten)).rejects.toMatchObject({ status: 529 });
  expect(await said()).toEqual([1, 2, 7, 9]);
  await ask(rewritten);
  expect(await said()).toEqual([1, 10, 11, 12]);
});

test("a window is matched, past the app's own instructions and a prune", async () => {
  const { ask, chat, api, store, said } = await setupSdk();
  await chat.append([...dialogue(39), system("Be kind."), assistant("#40")]);
  api.reply("#42", "#44");
  await ask(dialogue(4, { from: 38 }));
  expect(await said()).toEqual(range(1, 42));
  await chat.compact({ keepTurns: 1 });
  advanceClock(1);
  await store.prune({ archivedMs: 0 });
  await ask(dialogue(43));
  expect(await said()).toEqual(range(41, 44));
});

test("of several places where a window fits, one that discards nothing wins", () => {
  const pieces = (marks: string) => marks.split("").map((mark): any => ({ mark }));
  expect(align(pieces("aba"), pieces("abab"))).toMatchObject({ storedEnd: 4, givenEnd: 2 });
  expect(align(pieces("ababx"), pieces("ababcd"))).toMatchObject({ storedEnd: 4, givenEnd: 4 });
  expect(align(pieces("x"), pieces("ab"))).toBeUndefined();
});

test('with history "new", a repeated message is new, and a loop that resends its own steps is matched', async () => {
  const { ask, api, chat } = await setupSdk({}, "new");
  await ask([user("Yes")]);
  api.reply([call("t1")]);
  const { content } = await ask([user("Yes")], { tools: TOOLS });
  await ask([user("Yes"), assistant(content), user([result("t1")])], { tools: TOOLS });
  expect(await chat.transcript({ include: ["rewound", "failed"] })).toHaveLength(6);
});

test.each([undefined, "new" as const])(
  "copies of a request that overlap pay once (history: %s)",
  async (history) => {
    const { ask, turns, chat } = await setupSdk({ api: { latencyMs: 300 } }, history);
    const [first, second] = await Promise.all([ask([user("#1")]), ask([user("#1")])]);
    expect(second).toEqual(first);
    expect([turns().length, (await chat.transcript()).length]).toEqual([1, 2]);
  },
);

test("what does not belong is refused with its cause, and changes nothing", async () => {
  const { ask, sdk, chat, api } = await setupSdk();
  const { content } = await ask([user("Hello")]);
  await ask([user("Hello"), assistant(content), user("More")]);
  const before = await collect(chat.export());
  const attempts: [Promise<unknown>, number, RegExp][] = [
    [ask([user("Write a title for: Hello")]), 400, /nowhere in the conversation/],
    [ask([user("Hello")], { system: "Write a title." }), 400, /another system prompt/],
    [
      ask([user("Hello"), assistant(content), user("Title?")], { system: "Be a titler." }),
      400,
      /another system prompt/,
    ],
    [ask([user("Hello"), assistant("Sure,")]), 400, /ends in a new assistant message/],
    [ask([{ role: "tool", content: "x" }]), 400, /messages.0.role/],
    [sdk.messages.countTokens({ model: PARAMS.model, messages: [user("Hello")] }), 404, /plain client/],
  ];
  await Promise.all(
    attempts.map(([attempt, status, cause]) =>
      expect(attempt).rejects.toMatchObject({ status, message: expect.stringMatching(cause) }),
    ),
  );
  expect([await collect(chat.export()), api.requests.length]).toEqual([before, 2]);
});

test("the API's errors keep their status and headers, before a stream and inside one", async () => {
  const { sdk, api, said } = await setupSdk();
  const stream = () => sdk.messages.stream({ ...PARAMS, messages: [user("#1")] }).finalMessage();
  api.fail({ status: 429, retryAfter: 7, message: "Slow down" });
  const limited = await stream().catch((error) => error);
  expect([limited.status, limited.headers.get("retry-after"), limited.error.error.message]).toEqual([
    429,
    "7",
    "Slow down",
  ]);
  api.fail({ status: 529, midStream: true });
  await expect(stream()).rejects.toMatchObject({ error: { error: { type: "overloaded_error" } } });
  api.reply("#2");
  expect(await stream()).toMatchObject({ content: [{ text: "#2" }] });
  expect(await said()).toEqual([1, 2]);
});

test("hanging up stops the reply, and a refused history is repaired", async () => {
  const { sdk, ask, api, chat } = await setupSdk({ expectRefusals: true });
  api.hold("turn", { midStream: true });
  const stream = sdk.messages.stream({ ...PARAMS, messages: [user([text("#1"), text("poison")])] });
  await stream.emitted("text");
  stream.abort();
  await expect(stream.done()).rejects.toThrow("aborted");
  await expect.poll(() => chat.turns()).toMatchObject([{ status: "stopped" }]);
  api.refuse("poison");
  await ask([user([text("#1"), text("poison")]), assistant("#2"), user("#3")]);
  expect(await chat.withheld()).toMatchObject([{ seq: 1, blockIndex: 1 }]);
});

test("an empty reply is regenerated, a change of indentation is an edit, and a cut-off call may be answered", async () => {
  const { ask, api, turns } = await setupSdk();
  const at = (time: string) => ({ tools: TOOLS, system: `You help with orders, briefly. It is ${time}.` });
  api.reply({ content: [] }, "#2", { content: [call("t1")], stop_reason: "max_tokens" });
  await ask([user("#1")], at("9:00"));
  await ask([user("#1")], at("9:01"));
  const asked = (code: string) => [user("#1"), assistant("#2"), user(code)];
  const { content } = await ask(asked("if x:\ny()"), at("9:02"));
  await ask([...asked("if x:\ny()"), assistant(content), user([result("t1")])], at("9:03"));
  await ask(asked("if x:\n  y()"), at("9:04"));
  expect(turns().map(({ body }) => body.messages.length)).toEqual([1, 1, 3, 5, 3]);
  expect(turns()[4].body.messages[2].content).toBe("if x:\n  y()");
});

test("old tool calls that the framework leaves out undo no summary", async () => {
  const { ask, chat, said } = await setupSdk();
  await chat.append([user("#1"), assistant([text("#2"), call("t1")]), user([result("t1")]), assistant("#3")]);
  await chat.compact();
  await ask([user("#1"), assistant([text("#2"), text("#3")]), user("#4")]);
  expect([await said(), await chat.compactions()]).toMatchObject([range(1, 4), [{ status: "applied" }]]);
});

test("a first message that was stopped can be replaced by another", async () => {
  const rig = await setupSdk();
  await stop(rig, "#1");
  await rig.ask([user("#2")]);
  expect(await rig.said()).toEqual([2]);
});

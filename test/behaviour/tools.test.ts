import { betaZodOutputFormat, betaZodTool } from "@anthropic-ai/sdk/helpers/beta/zod";
import { mcpTools } from "@anthropic-ai/sdk/helpers/beta/mcp";
import { expect, test, vi } from "vitest";
import { z } from "zod";
import { advanceClock, DAY } from "../support/clock.ts";
import { assistant, call, gate, result, system, text, tool, user } from "../support/messages.ts";
import { PARAMS, setup, THINKING } from "../support/setup.ts";

const withTools = (...tools: any[]) => ({ params: { ...THINKING, tools } });
const lastSent = (turns: any) => turns().at(-1).body.messages.at(-1).content;

test("calls run side by side, and whatever goes wrong becomes a result", async () => {
  const [first, second] = [gate(), gate()];
  const { chat, api, turns } = await setup(
    withTools(
      tool("first", async () => (first.open(), await second.opened, "one")),
      tool("second", async () => (second.open(), await first.opened, [text("two")])),
      tool("throws", () => Promise.reject(new Error("no route"))),
      tool("object", () => ({ rows: 3 })),
      betaZodTool({
        name: "typed",
        description: "",
        inputSchema: z.object({ city: z.string() }),
        run: ({ city }) => city,
      }),
    ),
  );
  api.reply(["first", "second", "throws", "object", "typed", "invented"].map((name) => call(name, name)));
  expect(await chat.send("go")).toMatchObject({ stop_reason: "end_turn", seq: 4 });
  const failure = (part: string) => ({ is_error: true, content: expect.stringContaining(part) });
  expect(lastSent(turns)).toMatchObject([
    result("first", "one"),
    result("second", [text("two")]),
    failure("no route"),
    failure("JSON.stringify"),
    failure("city"),
    failure("not found"),
  ]);
});

test("the SDK's MCP helpers run, and a tool's private fields go nowhere", async () => {
  const client = {
    callTool: async ({ name }: any) => ({ content: [{ type: "text" as const, text: `ran ${name}` }] }),
  };
  const [mcp] = mcpTools([{ name: "lookup", inputSchema: { type: "object" } }], client);
  const { chat, api, turns, sql } = await setup(withTools({ ...mcp, apiKey: "s3cret" }));
  api.reply([call("a")]);
  await chat.send("go");
  expect(lastSent(turns)).toMatchObject([result("a", [text("ran lookup")])]);
  expect(JSON.stringify([api.requests, await sql("select * from tidemark_settings")])).not.toContain(
    "s3cret",
  );
});

test("a toolset's actions run in order, and stop at the first failure", async () => {
  const done: string[] = [];
  const run = (_: unknown, { name }: any) =>
    name === "type" ? Promise.reject(new Error("no focus")) : (done.push(name), [text("ok")]);
  const { chat, api, turns } = await setup(withTools({ type: "computer_toolset_20260801", run }));
  api.reply(["screenshot", "type", "key"].map((name) => ({ ...call(name, name), toolset_name: "computer" })));
  await chat.send("go");
  expect(done).toEqual(["screenshot"]);
  expect(lastSent(turns).map((block: any) => [block.toolset_name, block.is_error])).toEqual([
    ["computer", undefined],
    ["computer", true],
    ["computer", true],
  ]);
});

test("approval survives a restart, and siblings that need none are kept", async () => {
  const [lookup, refund] = [vi.fn(() => "found"), vi.fn(() => "refunded")];
  const { chat, store, api, open, turns } = await setup(
    withTools(tool("lookup", lookup), tool("refund", refund)),
  );
  api.reply([call("a", "refund"), call("b"), call("c", "refund")]);
  const paused = await chat.send("go", { needsApproval: ({ name }) => name === "refund" });
  expect(paused).toMatchObject({ stop_reason: "tool_use", seq: 2 });
  await store.close();

  const later = (await open()).conversation("chat");
  expect((await later.pending()).map(({ id }) => id)).toEqual(["a", "c"]);
  await expect(later.send("hello?")).rejects.toMatchObject({ code: "tool_calls_pending" });
  await expect(later.send("hello?", { decisions: { a: true } })).rejects.toMatchObject({
    code: "tool_calls_pending",
  });
  await expect(later.send(undefined, { decisions: { typo: true } })).rejects.toMatchObject({
    code: "invalid_option",
  });
  expect(await later.send()).toEqual(paused);
  expect(refund).not.toHaveBeenCalled();

  const decide = () =>
    later.send("thanks", { decisions: { a: true, c: { deny: "too much" } }, key: "approval" });
  expect(await decide()).toEqual(await decide());
  expect(turns()[1].body.messages.slice(2)).toMatchObject([
    user([result("b", "found")]),
    user([{ tool_use_id: "c", is_error: true, content: expect.stringContaining("too much") }]),
    user([result("a", "refunded")]),
    user("thanks"),
  ]);
  expect([lookup.mock.calls.length, refund.mock.calls.length]).toEqual([1, 1]);
});

test("if needsApproval throws, the reply is kept and nothing runs", async () => {
  const run = vi.fn();
  const { chat, api } = await setup(withTools(tool("lookup", run)));
  api.reply([call("a")]);
  await expect(chat.send("go", { needsApproval: () => Promise.reject(new Error("policy")) })).rejects.toThrow(
    "policy",
  );
  expect(await chat.pending()).toMatchObject([{ id: "a" }]);
  expect(run).not.toHaveBeenCalled();
});

test("a call with no run, or one that was appended, is pending until it is settled", async () => {
  const run = vi.fn(() => "found");
  const { chat, api } = await setup(
    withTools({ name: "ask", input_schema: { type: "object" } }, tool("lookup", run)),
  );
  api.reply([call("a", "ask")]);
  expect((await chat.send("go")).stop_reason).toBe("tool_use");
  await expect(chat.send(undefined, { decisions: { a: true } })).rejects.toThrow(/no `run`/);
  expect((await chat.send([result("a")])).stop_reason).toBe("end_turn");

  await chat.append([user("again"), assistant([call("b")])]);
  await chat.send();
  expect(run).not.toHaveBeenCalled();
  await chat.send(undefined, { decisions: new Map([["b", true]]) });
  expect(run).toHaveBeenCalledOnce();
});

test("a call that max_tokens cut off is never run", async () => {
  const run = vi.fn();
  const { chat, api } = await setup(withTools(tool("lookup", run)));
  api.reply({ content: [text("I will"), call()], stop_reason: "max_tokens" });
  expect((await chat.send("go")).stop_reason).toBe("max_tokens");
  await chat.send("go on");
  expect(run).not.toHaveBeenCalled();
});

test("a paused turn is resent as it is", async () => {
  const { chat, api, turns } = await setup(withTools({ type: "web_search_20250305", name: "web_search" }));
  api.reply(
    {
      content: [{ type: "server_tool_use", id: "srvtoolu_1", name: "web_search", input: {} }],
      stop_reason: "pause_turn",
    },
    [{ type: "web_search_tool_result", tool_use_id: "srvtoolu_1", content: [] }, text("Found.")],
  );
  expect(await chat.send("go")).toMatchObject({ seq: 3, stop_reason: "end_turn" });
  expect(turns()[1].body.messages.at(-1)).toEqual(assistant(turns()[0].reply!.content));
});

test("maxIterations stops the loop where send() can carry on", async () => {
  const { chat, api } = await setup(withTools(tool("lookup", () => "found")));
  api.reply([call()], [call()], [call()]);
  const stopped = await chat.send("go", { maxIterations: 2, key: "k" });
  expect(stopped).toMatchObject({ stop_reason: "tool_use", seq: 4 });
  expect(await chat.pending()).toEqual([]);
  expect(await chat.send("go", { maxIterations: 2, key: "k" })).toEqual(stopped);
  expect(await chat.send()).toMatchObject({ stop_reason: "end_turn", seq: 8 });
});

test("structured output is parsed, streamed or not, and never stored", async () => {
  const { chat, api, sql } = await setup(withTools(tool("lookup", () => "found")));
  const params = { output_config: { format: betaZodOutputFormat(z.object({ total: z.number() })) } };
  api.reply([text("Let me look."), call()], '{"total":3}', '{"total":4}', "not JSON");
  expect((await chat.stream("sum", { params }).finalMessage()).parsed_output).toEqual({ total: 3 });
  expect((await chat.send("sum", { params })).parsed_output?.total).toBe(4);
  await expect(chat.send("sum", { params })).rejects.toThrow(/structured output/);
  expect((await chat.usage()).calls).toBe(4);
  expect(JSON.stringify(await sql("select * from tidemark_messages"))).not.toContain("parsed_output");
});

test("the container is carried until it expires", async () => {
  const tools = [{ type: "code_execution_20260120", name: "code_execution" } as const];
  const { chat, api, open, turns } = await setup({ params: { ...PARAMS, tools } });
  api.reply({
    content: "ok",
    container: { id: "container_1", expires_at: new Date(Date.now() + DAY).toISOString(), skills: null },
  });
  await chat.send("one");
  await (await open()).conversation("chat").send("two");
  advanceClock(DAY);
  await chat.send("three");
  expect(turns().map(({ body }) => body.container)).toEqual([undefined, "container_1", undefined]);
});

test("a tool that writes to its own conversation gets an error; other conversations are open to it", async () => {
  const { store, chat, api, open, turns } = await setup();
  const other = await open();
  const tools = [
    tool("own", () => other.conversation("chat").append(user("x"))),
    tool(
      "elsewhere",
      async () =>
        `seq ${(await store.conversation("notes").send("x")).seq} ${(await chat.messages()).length}`,
    ),
  ];
  api.reply([call("a", "own"), call("b", "elsewhere")]);
  await chat.send("go", { params: { tools } });
  expect(lastSent(turns)).toMatchObject([
    { is_error: true, content: expect.stringContaining("wait for itself") },
    result("b", "seq 2 2"),
  ]);
});

test("a removed tool stays removed across a compaction", async () => {
  const run = vi.fn();
  const { chat, api, turns } = await setup({ params: { ...PARAMS, tools: [tool("lookup", run)] } });
  await chat.append([
    user("go"),
    system([{ type: "tool_removal", tool: { type: "tool_reference", name: "lookup" } }]),
  ]);
  await chat.send();
  await chat.compact();
  api.reply([call("a")]);
  await chat.send("again");
  expect(turns()[1].body.messages[0].content).toMatchObject([{ tool_changes: [{ type: "tool_removal" }] }]);
  expect(lastSent(turns)).toMatchObject([{ is_error: true }]);
  expect(run).not.toHaveBeenCalled();
});

test("a model that was denied does not get through by asking again", async () => {
  const run = vi.fn();
  const { chat, api, open } = await setup({ ...withTools(tool("refund", run)), needsApproval: () => true });
  api.reply([call("a", "refund")], [call("b", "refund")]);
  await chat.send("go");
  const decider = (await open({ needsApproval: undefined })).conversation("chat");
  await decider.send(undefined, { decisions: { a: { deny: "no" } } });
  expect(await chat.pending()).toMatchObject([{ id: "b" }]);
  expect(run).not.toHaveBeenCalled();
});

test("a stop while approval is being weighed leaves nothing pending, and a retried key resumes", async () => {
  const asked = gate();
  const run = vi.fn();
  const { chat, api } = await setup(withTools(tool("lookup", run)));
  api.reply([call()]);
  const needsApproval = () => (asked.open(), new Promise<boolean>(() => {}));
  const sending = chat.send("go", { key: "k", needsApproval }).catch((error) => error);
  await asked.opened;
  await chat.cancel();
  expect(await sending).toMatchObject({ code: "cancelled" });
  expect(await chat.send("go", { key: "k" })).toMatchObject({ stop_reason: "end_turn", seq: 4 });
  expect(run).not.toHaveBeenCalled();
});

test("the real result of a dead turn's tool is kept even if the next request fails", async () => {
  const started = gate();
  const { chat, api, open } = await setup(
    withTools(tool("lookup", () => (started.open(), new Promise(() => {})))),
  );
  api.reply([call("a")]);
  chat.send("go").catch(() => {});
  await started.opened;
  expect(await chat.pending()).toEqual([]);
  advanceClock(DAY);
  api.fail({ status: 529 });
  await expect((await open()).conversation("chat").send([result("a")])).rejects.toMatchObject({
    status: 529,
  });
  expect(await chat.pending()).toEqual([]);
});

test("new input after an unfinished loop gets new settings", async () => {
  const { chat, api, turns } = await setup(withTools(tool("lookup", () => "found")));
  api.reply([call()]);
  await chat.send("go", { maxIterations: 1 });
  await chat.send("never mind", { params: { system: "New.", tools: [] } });
  expect(turns()[1].body.system).toBe("New.");
  expect(turns()[1].body).not.toHaveProperty("tools");
});

test.each([{ type: "any" }, { type: "tool", name: "lookup" }] as const)(
  "a forced tool_choice holds for a turn's first request only: $type",
  async (choice) => {
    const params = {
      ...PARAMS,
      tools: [tool("lookup", () => "found")],
      tool_choice: { ...choice, disable_parallel_tool_use: true },
    };
    const { chat, api, turns } = await setup({ params });
    api.reply([call("a")], "Done.", [call("b")]);
    await chat.send("Look it up");
    await chat.send("And again", { needsApproval: () => true });
    await chat.send(undefined, { decisions: { b: true } });
    const free = { type: "auto", disable_parallel_tool_use: true };
    expect(turns().map(({ body }) => body.tool_choice)).toEqual([
      params.tool_choice,
      free,
      params.tool_choice,
      free,
    ]);
  },
);

import { createFakeApi } from "tidemark/testing";
import { expect, test } from "vitest";
import {
  assistant,
  compact,
  COMPACTION,
  converse,
  expectAccepted,
  expectRefused,
  INLINE_TOOLS,
  type Loose,
  params,
  send,
  SUMMARIZE,
  system,
  text,
  THINKING,
  tool,
  user,
} from "./requests.ts";

const history = [user("Hi"), assistant("Hello")];
const next = user("And then?");

test("a summary is one signed block, billed in its iteration", async () => {
  const api = createFakeApi();
  api.summary("They met.");
  const reply = await send(api, history, SUMMARIZE);

  expect(reply.stop_reason).toBe("compaction");
  expect(reply.content).toEqual([
    { type: "compaction", content: "They met.", signature: expect.any(String) },
  ]);
  expect(reply.usage).toMatchObject({
    input_tokens: 0,
    output_tokens: 0,
    iterations: [{ type: "compaction", output_tokens: 3 }],
  });
  expect(api.billed).toMatchObject({ turns: 0, summaries: 1, outputTokens: 3 });
});

test("a streamed summary arrives whole, with no deltas", async () => {
  const stream = createFakeApi().client.beta.messages.stream(params(history, SUMMARIZE));
  const events = [];
  for await (const event of stream) events.push(event.type);

  expect(events).toEqual([
    "message_start",
    "content_block_start",
    "content_block_stop",
    "message_delta",
    "message_stop",
  ]);
  expect((await stream.finalMessage()).usage.iterations).toMatchObject([{ type: "compaction" }]);
});

test("a failed summary is a billed 200 with no content", async () => {
  const api = createFakeApi();
  api.summary({ stop_reason: "refusal" });

  expect(await send(api, history, SUMMARIZE)).toMatchObject({ content: [], stop_reason: "refusal" });
  expect(await send(api, history, { ...SUMMARIZE, max_tokens: 5 })).toMatchObject({
    content: [],
    stop_reason: "max_tokens",
  });
  expect(api.billed.summaries).toBe(2);
  expect(api.billed.inputTokens).toBeGreaterThan(0);
});

test("a summary needs room for its own prompt", async () => {
  const api = createFakeApi({ contextWindow: 100 });
  const reply = await send(api, [user("x".repeat(396))], SUMMARIZE);
  expect(reply).toMatchObject({ content: [], stop_reason: "model_context_window_exceeded" });
});

test("any fake accepts the block at the head of a history", async () => {
  const summary = await compact(createFakeApi(), history);
  const [block] = summary.content;
  const api = createFakeApi();

  await expectAccepted(send(api, [summary]));
  await expectAccepted(send(api, [summary, assistant("More"), next]));
  await expectAccepted(
    send(api, [user([{ ...block, cache_control: { type: "ephemeral" } }, text("Go on")])]),
  );
  await expectAccepted(send(api, [summary, next], { model: "claude-sonnet-4-6", system: "New" }));
});

test.each<[string, object, string]>([
  ["edited text", { content: "Edited" }, "compaction_content_mismatch"],
  ["a damaged signature", { signature: "AAAA" }, "compaction_signature_invalid"],
  ["no signature", { signature: undefined }, "compaction_signature_invalid"],
  ["an extra key", { citations: null }, "messages.0.content.0.compaction.citations: Extra inputs"],
])("refuses a block with %s", async (_name, change, reason) => {
  const api = createFakeApi();
  const [block] = (await compact(api, history)).content;
  await expectRefused(send(api, [assistant([{ ...block, ...change }]), next]), reason);
});

test("refuses a block in the wrong place or company", async () => {
  const api = createFakeApi();
  const summary = await compact(api, history);
  const threshold = { context_management: { edits: [{ type: "compact_20260112" }] } };

  await expectRefused(send(api, [...history, summary, next]), "compaction_block_misplaced");
  await expectRefused(send(api, [system(summary.content), next]), "compaction_block_misplaced");
  await expectRefused(send(api, [summary, next, summary, next]), "compaction_block_ambiguous");
  await expectRefused(send(api, [summary, next], { betas: [] }), "Input tag 'compaction'");
  await expectRefused(send(api, [summary, next], { model: "claude-haiku-4-5" }), "does not support");
  await expectRefused(send(api, [summary, next], threshold), "context_management.edits");
});

test("tool changes survive only under the inline tools beta", async () => {
  const api = createFakeApi();
  const change = (type: string): Loose => ({ type, tool: { type: "tool_reference", name: "look" } });
  const messages = [user("Hi"), system([change("tool_removal")])];
  const inline = { tools: [tool("look")], betas: [COMPACTION, INLINE_TOOLS] };
  const older = { ...inline, betas: [COMPACTION, "mid-conversation-tool-changes-2026-07-01"] };

  expect((await compact(api, messages, older)).content[0]).not.toHaveProperty("tool_changes");
  const summary = await compact(api, messages, inline);
  const again = await compact(api, [summary, next], inline);
  const undone = await compact(api, [summary, next, system([change("tool_addition")])], inline);
  expect(again.content[0].tool_changes).toEqual([change("tool_removal")]);
  expect(undone.content[0]).not.toHaveProperty("tool_changes");

  const stripped = assistant([{ ...summary.content[0], tool_changes: [] }]);
  await expectRefused(send(api, [summary, next], older), INLINE_TOOLS);
  await expectRefused(send(api, [stripped, next], inline), "compaction_tool_changes_mismatch");
});

test("expand undoes hundreds of nested compactions, whose signatures stay small", async () => {
  const api = createFakeApi();
  let messages = await converse(api, [], ["First"]);
  const everything = [...messages];
  for (let round = 0; round < 300; round++) {
    messages = await converse(api, messages, [`Question ${round}`]);
    everything.push(...messages.slice(-2));
    messages = [await compact(api, messages.slice(0, -1), THINKING), messages.at(-1)];
  }

  expect(api.expand(messages)).toEqual(everything);
  expect(messages[0].content[0].signature.length).toBeLessThan(2_000);
});

test("expand keeps what shares a message with the block, and reports a block it cannot know", async () => {
  const api = createFakeApi();
  const [block] = (await compact(api, history)).content;

  expect(api.expand([user([block, text("Go on")])])).toEqual([...history, user([text("Go on")])]);
  expect(() => createFakeApi().expand([user([block])])).toThrow("Cannot expand");
});

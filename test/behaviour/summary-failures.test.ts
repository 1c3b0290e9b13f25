import { expect, test } from "vitest";
import { advanceClock, DAY, MINUTE } from "../support/clock.ts";
import { dialogue, filler, markers, range } from "../support/messages.ts";
import { streaming } from "../support/streams.ts";
import { PARAMS, setup } from "../support/setup.ts";

const AUTO = { compaction: { atTokens: 1000 } };
const due = () => dialogue(8, { tokens: 200 });
const statuses = async (chat: any) => (await chat.compactions()).map((entry: any) => entry.status);

test.each(["max_tokens", "model_context_window_exceeded", "tool_use", "refusal", "end_turn"] as const)(
  "no summary because of %s: the history stays whole, and it is recorded, billed and backed off from",
  async (reason) => {
    const { chat, store, summaries, seqs } = await setup({
      ...AUTO,
      api: { respond: ({ kind }) => (kind === "summary" ? { stop_reason: reason } : undefined) },
    });
    await chat.append(due());
    await store.idle();
    const tries = summaries().length;
    expect(tries).toBeLessThanOrEqual(2);
    expect(await seqs()).toEqual(range(1, 8));
    expect((await chat.compactions())[0]).toMatchObject({
      status: "no_summary",
      error: expect.stringContaining(reason),
    });
    expect((await chat.usage()).compactions.calls).toBe(tries);

    await chat.send("more");
    await store.idle();
    expect(summaries()).toHaveLength(tries);
    advanceClock(DAY);
    await chat.send("later");
    await store.idle();
    expect(summaries()).toHaveLength(tries + 1);
  },
);

test("each stop reason gets its remedy", async () => {
  const { store, api, summaries } = await setup();
  const retryAfter = async (reason: any) => {
    const chat = store.conversation(reason, { compaction: { instructions: "Keep names." } });
    await chat.append(dialogue(8, { tokens: 100 }));
    api.summary({ stop_reason: reason });
    const from = summaries().length;
    expect(await chat.compact()).toMatchObject({ status: "applied", watermark: 8 });
    return summaries()
      .slice(from)
      .map(({ body }) => body);
  };
  const [short, long] = await retryAfter("max_tokens");
  expect(long.max_tokens).toBeGreaterThan(short.max_tokens);
  const [, toolless] = await retryAfter("tool_use");
  expect(toolless.compaction!.instructions).toMatch(/^Keep names\.[^]*Do not call any tool/);
  const [whole, prefix] = await retryAfter("model_context_window_exceeded");
  expect(prefix.messages.length).toBeLessThan(whole.messages.length);
});

test.each([
  [
    "another stop reason",
    { stop_reason: "end_turn", content: [{ type: "compaction", content: "S", signature: "x" }] },
  ],
  ["no signature", { stop_reason: "compaction", content: [{ type: "compaction", content: "S" }] }],
  [
    "no text",
    { stop_reason: "compaction", content: [{ type: "compaction", content: null, signature: "x" }] },
  ],
  ["no block", { stop_reason: "compaction", content: [] }],
])("a reply with %s is never swapped in", async (_, reply) => {
  const message = { ...reply, model: PARAMS.model, usage: { input_tokens: 1, output_tokens: 1 } };
  const { chat, seqs } = await setup({ client: streaming(message) });
  await chat.append(dialogue(2));
  expect((await chat.compact()).status).toBe("no_summary");
  expect(await seqs()).toEqual([1, 2]);
});

test.each([
  { status: 429, retryAfter: 0.01 },
  { status: 529, code: "compaction_unavailable" },
  { status: 529, midStream: true },
  { status: "disconnect" as const, midStream: true },
])("a passing failure is retried under one claim: %o", async (failure) => {
  const { chat, api, summaries } = await setup();
  await chat.append(dialogue(2));
  api.fail(failure);
  await chat.compact();
  expect(summaries()).toHaveLength(2);
  expect(await statuses(chat)).toEqual(["applied"]);
});

test("retries are few, and a background failure is an event and a row", async () => {
  const { chat, store, api, summaries, events, seqs } = await setup(AUTO);
  api.fail({ status: 500, retryAfter: 0.001 }, { times: Infinity });
  await chat.append(due());
  await store.idle();
  expect(summaries()).toHaveLength(3);
  expect(await statuses(chat)).toEqual(["failed"]);
  expect(events("error")).toMatchObject([{ conversationId: "chat", error: { status: 500 } }]);
  expect(await seqs()).toEqual(range(1, 8));
});

test("a long retry-after is stored, and another process obeys it", async () => {
  const { chat, store, api, open, summaries } = await setup(AUTO);
  api.fail({ status: 429, retryAfter: 3600 });
  await chat.append(due());
  await store.idle();
  const other = await open();
  const nudge = async (minutes: number) => {
    advanceClock(minutes * MINUTE);
    await other.conversation("chat").append(dialogue(2));
    await other.idle();
    return summaries().length;
  };
  expect(await nudge(59)).toBe(1);
  expect(await nudge(2)).toBe(2);
});

test.each([
  { status: 401 },
  { status: 402 },
  { status: 429, code: "enforced_spend_limit_reached" },
  { status: 400, message: "You have reached your specified API usage limits." },
  { status: 400, code: "compaction_nothing_to_summarize" },
  { status: 400, code: "compaction_block_misplaced" },
  { status: 400, code: "compaction_signature_invalid" },
  { status: 404 },
])("compact() throws the SDK's own error, with no retry: %o", async (failure) => {
  const { chat, api, summaries, seqs } = await setup();
  await chat.append(dialogue(4));
  api.fail(failure);
  await expect(chat.compact()).rejects.toMatchObject({ status: failure.status });
  expect(summaries()).toHaveLength(1);
  expect(await seqs()).toEqual(range(1, 4));
  expect((await chat.status()).backoffUntil).not.toBeNull();
  expect((await chat.compact()).status).toBe("applied");
  expect((await chat.status()).backoffUntil).toBeNull();
});

test.each([
  { status: 413 },
  { status: 400, code: "compaction_too_many_tool_references" },
  { status: 400, code: "compaction_incomplete_turn" },
])("a prefix that the API will not take is shortened: %o", async (failure) => {
  const { chat, api, summaries } = await setup();
  await chat.append(dialogue(8, { tokens: 100 }));
  api.fail(failure);
  expect(await chat.compact()).toMatchObject({ status: "applied", watermark: 8 });
  expect(markers(summaries()[1].body.messages).length).toBeLessThan(8);
  expect(markers(api.expand(await chat.messages()))).toEqual(range(1, 8));
});

test("a model without on-demand compaction is skipped, once, and turns go on", async () => {
  const { chat, store, summaries, events } = await setup({
    ...AUTO,
    params: { ...PARAMS, model: "claude-haiku-4-5" },
  });
  await chat.append(due());
  for (let turn = 0; turn < 3; turn++) await chat.send("more");
  await store.idle();
  expect(await chat.compact()).toEqual({ status: "skipped", reason: "model_unsupported" });
  expect(events("compactionSkipped")).toMatchObject([
    { reason: "model_unsupported", model: "claude-haiku-4-5" },
  ]);
  expect(summaries()).toEqual([]);
});

test("an unknown model that cannot compact is found out by asking", async () => {
  const { open, api, summaries } = await setup();
  const models = { retrieve: async () => ({ capabilities: { compaction: null } }) };
  const chat = (
    await open({ client: { beta: { messages: api.client.beta.messages, models } } as any })
  ).conversation("chat");
  await chat.append(dialogue(2));
  api.fail({ status: 400, message: "Not for this model." }, { times: Infinity });
  for (let tries = 0; tries < 2; tries++) {
    expect(await chat.compact()).toEqual({ status: "skipped", reason: "model_unsupported" });
  }
  expect(summaries()).toHaveLength(1);
});

test("an aborted compact() frees its claim and sets no back-off", async () => {
  const { chat, api } = await setup();
  await chat.append(dialogue(2));
  const hold = api.hold("summary");
  const controller = new AbortController();
  const compacting = chat.compact({ signal: controller.signal });
  await hold.reached;
  controller.abort();
  await expect(compacting).rejects.toMatchObject({ name: "APIUserAbortError" });
  expect(await chat.status()).toMatchObject({ compacting: false, backoffUntil: null });
});

test("a beforeRequest that hangs does not hold up close()", async () => {
  const { chat, store, events } = await setup({ ...AUTO, beforeRequest: () => new Promise(() => {}) });
  await chat.append(due());
  await expect.poll(() => events("compactionStarted")).toHaveLength(1);
  await store.close({ timeoutMs: 1 });
  expect(events("compaction")).toMatchObject([{ status: "failed" }]);
});

test("a summary that sends only pings fails like a broken connection, and frees its claim", async () => {
  const { api, open } = await setup();
  const chat = (await open({ client: api.client.withOptions({ timeout: 200 }) })).conversation("chat");
  await chat.append(dialogue(4));
  for (let attempt = 0; attempt < 3; attempt++) api.hold("summary", { pings: true });
  await expect(chat.compact()).rejects.toMatchObject({ name: "APIConnectionTimeoutError" });
  expect(await chat.compact()).toMatchObject({ status: "applied" });
});

test("a summary that is larger than what it replaces is billed and backed off from, unless it was asked for", async () => {
  const { chat, api, store } = await setup({ compaction: { atTokens: 500 } });
  api.summary(filler(5000), filler(5000));
  await chat.append(dialogue(10, { tokens: 100 }));
  await store.idle();
  expect(await chat.compactions()).toMatchObject([{ status: "no_summary" }]);
  expect(await chat.status()).toMatchObject({ watermark: 0, backoffUntil: expect.any(Date) });
  expect((await chat.usage()).compactions.calls).toBe(1);
  expect(await chat.compact()).toMatchObject({ status: "applied" });
});

test("a summary that is refused after a rewind has voided it is not diagnosed", async () => {
  const { chat, api, turns } = await setup();
  await chat.append(dialogue(6));
  const hold = api.hold("summary");
  const compaction = chat.compact();
  await hold.reached;
  await chat.rewind(3);
  api.fail({ status: 400 }, { kind: "summary" });
  hold.release();
  await compaction.catch(() => {});
  expect([turns(), await statuses(chat)]).toEqual([[], ["stale"]]);
});

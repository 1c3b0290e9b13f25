import { createFakeApi } from "tidemark/testing";
import { afterEach, describe, expect, test, vi } from "vitest";
import {
  assistant,
  COMPACTION,
  expectAccepted,
  expectRefused,
  send,
  SUMMARIZE,
  text,
  user,
} from "./requests.ts";

const CACHED = { cache_control: { type: "ephemeral" } };
const thousandTokens = user("x".repeat(4_000));

afterEach(() => void vi.useRealTimers());

describe("size", () => {
  test("text costs a token for four bytes, and an image a flat 1,500", async () => {
    const image = {
      type: "image",
      source: { type: "base64", media_type: "image/png", data: "A".repeat(90_000) },
    };
    const request = { model: "claude-opus-5-6", messages: [thousandTokens, user([image])] };
    const api = createFakeApi();

    expect(await api.client.beta.messages.countTokens(request)).toEqual({ input_tokens: 2_500 });
    expect(api.requests).toEqual([]);
  });

  test("counting tokens checks the history", async () => {
    const request = { model: "claude-opus-5-6", messages: [user([])] };
    await expectRefused(createFakeApi().client.beta.messages.countTokens(request), "non-empty content");
  });

  test("overflows fail without counting as refusals", async () => {
    const api = createFakeApi({ contextWindow: 1_000, maxRequestBytes: 6_000 });

    await expectAccepted(send(api, [thousandTokens]));
    await expectRefused(
      send(api, [thousandTokens, user("x")]),
      "prompt is too long: 1001 tokens > 1000 maximum",
    );
    await expect(send(api, [thousandTokens, thousandTokens])).rejects.toMatchObject({
      status: 413,
      type: "request_too_large",
    });
    expect(api.requests.map(({ refused }) => refused)).toEqual([false, false, false]);
  });

  test("the Models API reports the window and support for compaction", async () => {
    const retrieve = (id: string) => createFakeApi().client.beta.models.retrieve(id, { betas: [COMPACTION] });

    expect(await retrieve("claude-opus-5-6")).toMatchObject({
      max_input_tokens: 1_000_000,
      capabilities: { compaction: { supported: true } },
    });
    expect(await retrieve("claude-haiku-4-5-20251001")).toMatchObject({
      max_input_tokens: 200_000,
      capabilities: { compaction: { supported: false } },
    });
    await expect(retrieve("other")).rejects.toMatchObject({ status: 404 });
  });
});

describe("prompt caching", () => {
  test("a turn reads what the previous one wrote", async () => {
    const api = createFakeApi();
    await send(api, [thousandTokens], CACHED);
    const { usage } = await send(api, [thousandTokens, assistant("Yes."), user("More")], CACHED);

    expect(usage).toMatchObject({
      input_tokens: 0,
      cache_read_input_tokens: 1_000,
      cache_creation_input_tokens: 2,
    });
    expect(api.billed).toMatchObject({ cacheReadTokens: 1_000, cacheWriteTokens: 1_002 });
  });

  test.each([
    ["no marker", { cache_control: null }],
    ["another system prompt", { system: "New" }],
    ["another model", { model: "claude-sonnet-5-6" }],
    ["other thinking settings", { thinking: { type: "adaptive" } }],
    [
      "a marker too far ahead",
      { messages: [thousandTokens, user(Array.from({ length: 20 }, () => text("x")))] },
    ],
  ])("misses with %s", async (_name, overrides) => {
    const api = createFakeApi();
    await send(api, [thousandTokens], CACHED);
    await send(api, [thousandTokens], { ...CACHED, ...overrides });
    expect(api.billed.cacheReadTokens).toBe(0);
  });

  test("ignores a prompt below the model's minimum", async () => {
    const { usage } = await send(createFakeApi(), [thousandTokens], { ...CACHED, model: "claude-haiku-4-5" });
    expect(usage).toMatchObject({ input_tokens: 1_000, cache_creation_input_tokens: 0 });
  });

  test("an entry lasts five minutes from its last use", async () => {
    vi.useFakeTimers({ toFake: ["Date"] });
    const api = createFakeApi();
    const reads = [];
    for (const minutes of [0, 4, 4, 6]) {
      vi.setSystemTime(Date.now() + minutes * 60_000);
      reads.push((await send(api, [thousandTokens], CACHED)).usage.cache_read_input_tokens);
    }
    expect(reads).toEqual([0, 1_000, 1_000, 0]);
  });

  test.each([false, true])("summariesReadCache: %s", async (summariesReadCache) => {
    const api = createFakeApi({ summariesReadCache });
    await send(api, [thousandTokens], CACHED);
    await send(api, [thousandTokens], { ...CACHED, ...SUMMARIZE });
    expect(api.billed.cacheReadTokens).toBe(summariesReadCache ? 1_000 : 0);
  });
});

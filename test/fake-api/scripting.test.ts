import Anthropic from "@anthropic-ai/sdk";
import { createFakeApi } from "tidemark/testing";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { expectAccepted, expectRefused, params, send, SUMMARIZE, text, THINKING, user } from "./requests.ts";

const hi = [user("Hi")];

describe("replies", () => {
  test("come from the queue, then from respond, then by default", async () => {
    const api = createFakeApi({ respond: ({ body }) => (body.system ? "Computed" : undefined) });
    api.reply("Queued");
    await expectRefused(send(api, []), "at least one message");

    expect((await send(api, hi, { system: "Yes" })).content).toEqual([text("Queued")]);
    expect((await send(api, hi, { system: "Yes" })).content).toEqual([text("Computed")]);
    expect((await send(api, hi)).content).toEqual((await send(createFakeApi(), hi)).content);
  });

  test("are completed with thinking, ids and a stop reason", async () => {
    const api = createFakeApi();
    api.reply([{ type: "tool_use", name: "look", input: {} }], { content: [], usage: { input_tokens: 7 } });

    expect(await send(api, hi, THINKING)).toMatchObject({
      content: [
        { type: "thinking", signature: expect.any(String) },
        { id: expect.stringMatching(/^toolu_/) },
      ],
      stop_reason: "tool_use",
    });
    expect(await send(api, hi, THINKING)).toMatchObject({
      content: [],
      stop_reason: "end_turn",
      usage: { input_tokens: 7, iterations: [{ input_tokens: 7 }] },
    });
  });

  test("are billed but not kept with record: false", async () => {
    const api = createFakeApi({ record: false });
    await send(api, hi);
    expect(api.requests).toEqual([]);
    expect(api.billed).toMatchObject({ turns: 1, inputTokens: 1 });
  });

  test("wait out latencyMs, unless aborted", async () => {
    const controller = new AbortController();
    const latencyMs = vi.fn(() => 3_600_000);
    const api = createFakeApi({ latencyMs });
    const response = api.client.beta.messages.create(params(hi), { signal: controller.signal });
    await vi.waitFor(() => expect(latencyMs).toHaveBeenCalledWith(api.requests[0]));
    controller.abort();
    await expect(response).rejects.toThrow(Anthropic.APIUserAbortError);
  });
});

describe("failures", () => {
  test("apply to their kind until used up or withdrawn", async () => {
    const api = createFakeApi();
    const withdraw = api.fail(
      { status: 529, code: "compaction_unavailable" },
      { kind: "summary", times: Infinity },
    );
    api.fail({ status: 500 }, { times: 2 });

    await expect(send(api, hi, SUMMARIZE)).rejects.toThrow(Anthropic.CompactionUnavailableError);
    await expect(send(api, hi)).rejects.toMatchObject({ type: "api_error" });
    await expect(send(api, hi)).rejects.toMatchObject({ type: "api_error" });
    await expectAccepted(send(api, hi));
    await expect(send(api, hi, SUMMARIZE)).rejects.toMatchObject({ status: 529 });
    withdraw();
    await expectAccepted(send(api, hi, SUMMARIZE));
    expect(api.requests.some(({ refused }) => refused)).toBe(false);
  });

  test("can come from respond, with the API's headers", async () => {
    const api = createFakeApi({ respond: async () => ({ status: 429, retryAfter: 3 }) });
    const error = await send(api, hi).catch((thrown) => thrown);

    expect(error).toMatchObject({ type: "rate_limit_error", requestID: expect.stringMatching(/^req_/) });
    expect(error.headers.get("retry-after")).toBe("3");
  });
});

describe.each(["in process", "over HTTP"])("%s", (transport) => {
  async function connect() {
    const api = createFakeApi();
    if (transport === "in process") return { api, messages: api.client.beta.messages };
    const server = await api.listen();
    onTestFinished(server.close);
    const client = new Anthropic({ apiKey: "dummy-key", baseURL: server.url, maxRetries: 0 });
    return { api, messages: client.beta.messages };
  }

  test("a stream adds up to the recorded reply", async () => {
    const { api, messages } = await connect();
    api.reply([text("🌊🌊🌊🌊"), { type: "tool_use", name: "look", input: { at: "the sea" } }]);
    const deltas: string[] = [];
    const stream = messages.stream(params(hi, THINKING)).on("text", (delta) => deltas.push(delta));

    expect(await stream.finalMessage()).toMatchObject(api.requests[0]!.reply!);
    expect(deltas).toEqual(["🌊🌊", "🌊🌊"]);
    expect(api.requests).toMatchObject([{ kind: "turn", status: 200, apiKey: "dummy-key" }]);
  });

  test("a held request waits while later ones pass", async () => {
    const { api, messages } = await connect();
    api.reply("First", "Second");
    const hold = api.hold("turn");
    const held = messages.create(params(hi)).then(({ content }) => content);
    const request = await hold.reached;

    expect((await messages.create(params(hi))).content).toEqual([text("Second")]);
    expect(request.status).toBeUndefined();
    hold.release();
    expect(await held).toEqual([text("First")]);
  });

  test("a held request can be given its answer while it waits", async () => {
    const { api, messages } = await connect();
    const hold = api.hold("summary");
    const held = expect(messages.create(params(hi, SUMMARIZE))).rejects.toMatchObject({ status: 529 });
    await hold.reached;
    api.fail({ status: 529 });
    hold.release();
    await held;
  });

  test("a stream can be held after its first text", async () => {
    const { api, messages } = await connect();
    api.reply("abcdef");
    const hold = api.hold("turn", { midStream: true });
    const stream = messages.stream(params(hi));
    await Promise.all([stream.emitted("text"), hold.reached]);

    expect(stream.currentMessage?.content).toEqual([text("ab")]);
    hold.release();
    expect(await stream.finalText()).toBe("abcdef");
  });

  test.each([false, true])("a hold can be aborted (midStream: %s)", async (midStream) => {
    const { api, messages } = await connect();
    const hold = api.hold("turn", { midStream });
    const stream = messages.stream(params(hi));
    const ending = stream.finalMessage();
    await hold.reached;
    stream.abort();

    await expect(ending).rejects.toThrow(Anthropic.APIUserAbortError);
    expect(api.billed.turns).toBe(midStream ? 1 : 0);
  });

  test.each([529, "disconnect"] as const)("%s can interrupt a stream", async (status) => {
    const { api, messages } = await connect();
    api.fail({ status, midStream: true });
    const onText = vi.fn();

    await expect(messages.stream(params(hi)).on("text", onText).finalMessage()).rejects.toThrow(
      status === 529 ? "Overloaded" : /terminated|connection/i,
    );
    expect(onText).toHaveBeenCalledOnce();
  });

  test.each([false, true])("a plain request can lose its connection (midStream: %s)", async (midStream) => {
    const { api, messages } = await connect();
    api.fail({ status: "disconnect", midStream });
    await expect(messages.create(params(hi))).rejects.toThrow(/terminated|connection/i);
    expect(api.requests[0]?.status).toBe("disconnect");
  });
});

import { createFakeApi } from "tidemark/testing";
import { expect, onTestFinished, test } from "vitest";
import { createChatServer } from "../../examples/chat-server.ts";
import { text } from "../support/messages.ts";

async function start() {
  const api = createFakeApi();
  const { app, store } = await createChatServer({
    client: api.client,
    database: ":memory:",
    authenticate: (request) => request.headers.get("Tenant") ?? undefined,
  });
  onTestFinished(async () => {
    await store.close({ timeoutMs: 0 });
    expect(api.requests.filter((request) => request.refused)).toEqual([]);
  });

  function browser(tenant = "a", id = "1") {
    const request = async (path: string, init: { method?: string; headers?: object; body?: string } = {}) =>
      app.request(`/chats/${encodeURIComponent(id)}/${path}`, {
        ...init,
        headers: { Tenant: tenant, ...init.headers },
      });
    const post = (body: object, key: string = crypto.randomUUID()) =>
      request("messages", {
        method: "POST",
        headers: { "Content-Type": "application/json", "Idempotency-Key": key },
        body: JSON.stringify(body),
      });
    return {
      post,
      say: async (body: object, key?: string) => readEvents(await post(body, key)),
      stop: async () => (await request("stop", { method: "POST" })).json(),
      async history() {
        const messages = (await (await request("messages")).json()) as any[];
        return messages.map(({ content }) => content[0].text ?? content);
      },
    };
  }
  return { api, store, browser };
}

async function readEvents(response: Response) {
  const events = (await response.text()).matchAll(/^event: (.+)\ndata: (.+)$/gm);
  return [...events].map(([, event, data]) => ({ event, data: JSON.parse(data!) }));
}

test("streams a reply, and stores it", async () => {
  const { api, browser } = await start();
  api.reply("High tide is at noon.");

  const events = await browser().say({ text: "When is high tide?" });

  const pieces = events.filter(({ event }) => event === "text").map(({ data }) => data);
  expect(pieces.join("")).toBe("High tide is at noon.");
  expect(events.at(-1)).toMatchObject({ event: "done", data: { seq: 2, stop_reason: "end_turn" } });
  expect(await browser().history()).toEqual(["When is high tide?", "High tide is at noon."]);
});

test("a POST that is retried after a disconnect is answered and billed once", async () => {
  const { api, browser } = await start();
  api.reply("Hello there.");
  const hold = api.hold("turn", { midStream: true });
  const dropped = await browser().post({ text: "Hi" }, "key");
  await hold.reached;
  await dropped.body!.cancel();

  const retry = browser().say({ text: "Hi" }, "key");
  hold.release();

  expect((await retry).at(-1)).toMatchObject({ event: "done", data: { content: [text("Hello there.")] } });
  expect(api.billed.turns).toBe(1);
  const conflict = await browser().post({ text: "Bye" }, "key");
  expect([conflict.status, await conflict.json()]).toEqual([409, { code: "key_conflict" }]);
  expect(dropped.headers.get("Message-Seq")).toBe("1");
});

test("only its own tenant can stop a turn", async () => {
  const { api, browser } = await start();
  const hold = api.hold("turn", { midStream: true });
  const turn = browser("a").say({ text: "Tell me a story" });
  await hold.reached;

  expect(await browser("b").stop()).toEqual({ stopped: false });
  expect(await browser("a").stop()).toEqual({ stopped: true });
  expect((await turn).at(-1)).toEqual({ event: "error", data: { code: "cancelled" } });
});

test("regenerates a reply and edits a message, once each however often they are retried", async () => {
  const { api, browser } = await start();
  api.reply("First", "Second", "Third");
  await browser().say({ text: "Question" });

  await browser().say({ replaceFrom: 2 }, "regenerate");
  await browser().say({ replaceFrom: 2 }, "regenerate");
  expect(await browser().history()).toEqual(["Question", "Second"]);

  await browser().say({ text: "Edited", replaceFrom: 1 }, "edit");
  await browser().say({ text: "Edited", replaceFrom: 1 }, "edit");
  expect(await browser().history()).toEqual(["Edited", "Third"]);
});

test("tenants share nothing, even with ids and keys that line up", async () => {
  const { api, store, browser } = await start();
  api.reply("For a/b", "For a");
  await browser("a/b", "c").say({ text: "Hi" }, "key");

  expect(await browser("a", "c").history()).toEqual([]);
  await browser("a", "b/c").say({ text: "Hi" }, "key");

  expect(await browser("a", "b/c").history()).toEqual(["Hi", "For a"]);
  expect(await browser("a/b", "c").history()).toEqual(["Hi", "For a/b"]);
  expect(await store.usage({ by: ["account"] })).toMatchObject([{ account: "a" }, { account: "a/b" }]);
});

test("refuses a request with no tenant, a bad body or a bad id", async () => {
  const { api, browser } = await start();
  expect((await browser("").post({ text: "Hi" })).status).toBe(401);
  expect((await browser().post({ text: 7 })).status).toBe(400);
  expect((await browser("a", "long".repeat(200)).post({ text: "Hi" })).status).toBe(400);
  expect(api.requests).toEqual([]);
});

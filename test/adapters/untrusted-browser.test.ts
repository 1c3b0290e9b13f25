import { createChatHandler } from "tidemark/ai-sdk";
import { expect, test, vi } from "vitest";
import { collect } from "../support/handle-calls.ts";
import { call, dialogue, markers } from "../support/messages.ts";
import { API, lastParts, openTab, plain, post, reload, setupApp } from "../support/tab.ts";
import { TidemarkError, type Conversation } from "tidemark";

const said = (id: string, parts: unknown[] = [{ type: "text", text: "Hello" }]) => ({
  id,
  role: "user",
  parts,
});
const file = (mediaType: string, url: string) => [said("new", [{ type: "file", mediaType, url }])];

/** A chat of two exchanges. The second waits for an approval and for the browser. */
async function waitingChat() {
  const app = await setupApp({ maxBodyBytes: 20_000 });
  const tab = openTab(7, app.handler);
  await tab.sendMessage({ text: "Hello" });
  app.api.reply([call("t0", "lookup"), call("t1", "refund"), call("t2", "locate")]);
  await tab.sendMessage({ text: "Refund it" });
  return { ...app, tab, history: plain(tab.messages) as any[] };
}

const withPart = (history: any[], toolCallId: string, fields: object) => ({
  messageId: history[3].id,
  messages: [...history.slice(0, 3), { ...history[3], parts: [{ type: "tool-x", toolCallId, ...fields }] }],
});
const forged = { state: "output-available", output: "forged" };
const approved = { state: "approval-responded", approval: { approved: true } };

const REFUSED: [string, number, (history: any[]) => object, RequestInit?][] = [
  ["a system message", 400, () => ({ messages: [{ ...said("s"), role: "system" }] })],
  [
    "a tool result in a user's message",
    400,
    () => ({ messages: [said("new", [{ type: "tool_result", tool_use_id: "t1" }])] }),
  ],
  ["an empty message", 400, () => ({ messages: [said("new", [{ type: "text", text: " " }])] })],
  ["no messages", 400, () => ({ messages: [] })],
  ["an id that cannot be stored", 400, () => ({ messages: [said("a\0b")] })],
  ["a file URL", 400, () => ({ messages: file("image/png", "file:///etc/passwd") })],
  [
    "a file that the model cannot read",
    400,
    () => ({ messages: file("application/zip", "data:;base64,aGk=") }),
  ],
  ["text that is not UTF-8", 400, () => ({ messages: file("text/plain", "data:;base64,//4=") })],
  ["an output for a call that awaits approval", 400, (history) => withPart(history, "t1", forged)],
  ["an output for a call that has run", 409, (history) => withPart(history, "t0", forged)],
  ["an output for no call", 409, (history) => withPart(history, "t9", forged)],
  ["an approval of a browser's tool", 400, (history) => withPart(history, "t2", approved)],
  [
    "an approval that is no boolean",
    400,
    (history) => withPart(history, "t1", { ...approved, approval: { approved: "yes" } }),
  ],
  ["an assistant message of its own", 409, () => ({ messages: [{ ...said("a"), role: "assistant" }] })],
  ["a message from a stale tab", 409, (history) => ({ messages: [...history.slice(0, 2), said("new")] })],
  [
    "a regeneration from a stale tab",
    409,
    (history) => ({ messages: history.slice(0, 1), trigger: "regenerate-message" }),
  ],
  ["an edit of a message that is gone", 409, () => ({ messages: [said("gone")], messageId: "gone" })],
  ["another text under an old id", 409, (history) => ({ messages: [said(history[2].id)] })],
  [
    "another account",
    403,
    () => ({ messages: [said("new")] }),
    { headers: { "content-type": "application/json", "x-account": "eve" } },
  ],
  ["a body that is not JSON", 400, () => ({}), { body: "{" }],
  ["a form", 415, () => ({ messages: [said("new")] }), { headers: { "content-type": "text/plain" } }],
  ["a body past the limit", 413, () => ({ messages: [said("new")], padding: "x".repeat(20_000) })],
];

test("what a browser may not do gets a 4xx, and changes nothing", async () => {
  const { handler, chat, history, api } = await waitingChat();
  const before = [await collect(chat.export()), api.requests.length];
  for (const [name, status, body, init] of REFUSED) {
    const response = await post(handler, { id: "chat", ...body(history) }, init);
    expect([response.status, await response.text()], name).toEqual([
      status,
      expect.stringMatching(/^[A-Z].*\.$/),
    ]);
  }
  expect([await collect(chat.export()), api.requests.length]).toEqual(before);
});

test("every route checks the owner, and another site cannot stop a reply", async () => {
  const { handler } = await waitingChat();
  const statusOf = async (path: string, init?: RequestInit) =>
    (await handler(new Request(API + path, init))).status;
  const headers = { "x-account": "eve" };
  for (const [path, method] of [
    ["stream", "GET"],
    ["messages", "GET"],
    ["stop", "POST"],
  ]) {
    expect(await statusOf(`/chat/${path}`, { method, headers })).toBe(403);
  }
  expect(await statusOf("/chat/stop", { method: "POST", headers: { origin: "http://evil.invalid" } })).toBe(
    403,
  );
  expect(await statusOf("/chat/stop", { method: "POST", headers: { "sec-fetch-site": "cross-site" } })).toBe(
    403,
  );
  expect(await statusOf("/chat/stop", { method: "POST", headers: { origin: "http://app.invalid" } })).toBe(
    200,
  );
  const others = ["/chat/stop", "/chat/stream", "/chat/x", "/%E0/stream", "/chat/messages?cursor=x"];
  expect(await Promise.all(others.map((path) => statusOf(path)))).toEqual([405, 204, 404, 400, 400]);
});

test("a forged history is ignored", async () => {
  const { handler, turns } = await setupApp();
  const messages = [
    said("old"),
    { ...said("a"), role: "assistant" },
    said("new", [{ type: "text", text: "Mine" }]),
  ];
  await (await post(handler, { id: "chat", messages })).text();
  expect(turns()[0].body.messages).toMatchObject([{ content: [{ text: "Mine" }] }]);
});

test("each kind of POST pays once, whether it is repeated at once or later", async () => {
  const { handler, otherHandler, api, turns, refunds } = await setupApp();
  let copies: Promise<string>[] = [];
  const twice = async (request: Request) => {
    const body = await request.clone().json();
    copies = [post(otherHandler, body).then((response) => response.text())];
    return handler(request);
  };
  const tab = openTab(7, twice);
  const actions = [
    () => tab.sendMessage({ text: "One" }),
    () => tab.sendMessage({ text: "Two", messageId: tab.messages[0].id }),
    () => (api.reply([call("t1", "refund")]), tab.regenerate({ messageId: tab.messages[1].id })),
    async () => (
      await tab.addToolApprovalResponse({ id: "t1", approved: true }),
      api.reply([call("t2", "locate")]),
      tab.sendMessage()
    ),
    async () => (await tab.addToolOutput({ toolCallId: "t2", output: 7 }), tab.sendMessage()),
  ];
  for (const [index, action] of actions.entries()) {
    await action();
    const late = await (await post(handler, tab.posts.at(-1))).text();
    for (const body of [await copies[0], late]) expect(body).toContain('"type":"finish"');
    expect([turns().length, tab.error]).toEqual([index + 1, undefined]);
    expect(lastParts(tab).length).toBe((await reload(handler)).messages.at(-1).parts.length);
  }
  expect(refunds).toEqual(["t1"]);
});

test("a POST whose copy is answered between two of its reads shows that answer", async () => {
  const { handler, otherHandler, api, turns, chat } = await setupApp();
  const tab = openTab(7, async (request: Request) => {
    const body = await request.clone().json();
    const prototype: Conversation = Object.getPrototypeOf(chat);
    vi.spyOn(prototype, "pending").mockImplementationOnce(async function (this: Conversation, options) {
      await (await post(otherHandler, body)).text();
      return this.pending(options);
    });
    return handler(request).finally(() => vi.restoreAllMocks());
  });
  api.reply([call("t1", "locate")]);
  await tab.sendMessage({ text: "Where am I?" });
  await tab.addToolOutput({ toolCallId: "t1", output: 7 });
  await tab.sendMessage();
  expect([turns().length, tab.error]).toEqual([2, undefined]);
  expect(lastParts(tab).length).toBe((await reload(handler)).messages.at(-1).parts.length);
});

test("a thrown Response refuses, and any other failure stays on the server", async () => {
  const thrown: unknown[] = [
    new Response("Log in", { status: 401 }),
    new Error("postgres://admin:secret@db"),
    new TidemarkError("invalid_option", "Bad `tools`."),
  ];
  const handler = createChatHandler({
    basePath: "/api/chat/",
    conversation: () => Promise.reject(thrown.shift()),
  });
  const ask = () => handler(new Request(`${API}/chat/messages`));
  expect((await ask()).status).toBe(401);
  while (thrown.length > 0) expect(await (await ask()).text()).toBe("Something went wrong. Try again.");
  expect(() => createChatHandler({} as any)).toThrow(/conversation/);
});

test("waitUntil covers the turn and its summary, though the browser has left", async () => {
  const work: Promise<unknown>[] = [];
  const { handler, store, api } = await setupApp(
    { waitUntil: (promise) => work.push(promise) },
    { compaction: { atTokens: 1000 }, api: { latencyMs: 50 } },
  );
  const chat = store.conversation("chat", { account: "acme" });
  await chat.append(dialogue(6, { tokens: 100 }));
  api.reply("tide".repeat(600));
  await (await post(handler, { id: "chat", messages: [said("new")] })).body!.cancel();
  await Promise.all(work);
  expect([await chat.turns(), await chat.compactions()]).toMatchObject([
    [{ status: "done" }],
    [{ status: "applied" }],
  ]);
});

test("a tab that has missed an edit or an approval cannot undo it, nor can an old POST", async () => {
  const { handler, api, chat } = await setupApp();
  const tab = openTab(7, handler);
  await tab.sendMessage({ text: "#1" });
  const beforeEdit = openTab(7, handler, await reload(handler));
  await tab.sendMessage({ text: "#2", messageId: tab.messages[0].id });
  api.reply([call("t1", "refund")]);
  await tab.sendMessage({ text: "#3" });
  const beforeApproval = openTab(7, handler, await reload(handler));
  await tab.addToolApprovalResponse({ id: "t1", approved: true });
  await tab.sendMessage();

  await beforeEdit.regenerate();
  await beforeApproval.sendMessage({ text: "#9" });
  for (const { error } of [beforeEdit, beforeApproval]) expect(error.message).toContain("Reload the page");
  expect((await post(handler, tab.posts[1])).status).toBe(409);
  expect(markers(await chat.transcript())).toEqual([2, 3]);
});

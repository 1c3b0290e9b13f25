import { expect, test } from "vitest";
import { advanceClock, MINUTE } from "../support/clock.ts";
import { CALLS, collect, QUESTION } from "../support/handle-calls.ts";
import { assistant, call, dialogue, result, user } from "../support/messages.ts";
import { Screen } from "../support/screen.ts";
import { setup, type Rig } from "../support/setup.ts";

const MISMATCH = { code: "account_mismatch" };
const ANN = { account: "acme", user: "ann" };
const BOB = { account: "acme", user: "bob" };
const OTHER_ANN = { account: "zenith", user: "ann" };

const ids = async ({ store }: Rig, options?: any) => (await store.list(options)).items.map(({ id }) => id);

/** One chat for each of three users, who share an account or a name. */
async function threeUsers() {
  const rig = await setup();
  for (const [id, owner] of Object.entries({ ann: ANN, bob: BOB, other: OTHER_ANN })) {
    await rig.store.conversation(id, owner).send(`Tell me about herons, says ${id}`);
  }
  return rig;
}

test.each([
  { of: "another user", owner: ANN },
  { of: "no user", owner: { account: "acme" } },
  { of: "the same user's name in another account", owner: { account: "zenith", user: "bob" } },
])("no method of a handle reaches a conversation of $of", async ({ owner }) => {
  const { store } = await setup();
  const chat = store.conversation("chat", owner);
  await chat.send(QUESTION, { key: "1" });
  const before = await collect(chat.export());
  for (const [name, attempt] of Object.entries(CALLS)) {
    await expect(attempt(store.conversation("chat", BOB)), name).rejects.toMatchObject(MISMATCH);
  }
  expect(await collect(chat.export())).toEqual(before);
});

test("an account's handle reaches its users' chats, and assigns a user", async () => {
  const { store } = await setup();
  const ofAccount = store.conversation("chat", { account: "acme" });
  await ofAccount.append(user("Hello"));
  await ofAccount.enqueue("Later");
  await ofAccount.update({ user: "ann" });
  expect(await store.workOnce()).toMatchObject({ finished: 1 });
  expect(await store.conversation("chat", ANN).status()).toMatchObject(ANN);
  expect(await ofAccount.messages()).toHaveLength(3);
  await expect(store.conversation("chat", ANN).update({ user: "bob" })).rejects.toMatchObject(MISMATCH);
});

test("a queued turn makes its chat the user's, before a worker has come", async () => {
  const { store } = await setup();
  await store.conversation("chat", ANN).enqueue("Mine");
  await expect(store.conversation("chat", BOB).enqueue("Mine too")).rejects.toMatchObject(MISMATCH);
  await expect(store.conversation("chat", BOB).append(user("Mine too"))).rejects.toMatchObject(MISMATCH);
  const told: unknown[] = [];
  await store.workOnce({ conversation: (ref) => (told.push(ref), store.conversation(ref.id)) });
  expect(told).toMatchObject([ANN]);
  expect(await store.conversation("chat").status()).toMatchObject(ANN);
});

test("list, search, usage, sweep and prune keep to their owner", async () => {
  const rig = await threeUsers();
  const { store } = rig;
  expect(await ids(rig, ANN)).toEqual(["ann"]);
  expect(await ids(rig, { user: "ann" })).toEqual(["ann", "other"]);
  expect((await store.search("herons", ANN)).items).toMatchObject([{ conversationId: "ann" }]);
  expect(await store.usage({ by: ["user"], account: "acme" })).toMatchObject([
    { user: "ann", calls: 1 },
    { user: "bob", calls: 1 },
  ]);
  expect(await store.sweep({ ...BOB, minTokens: 1, dryRun: true })).toMatchObject({ planned: 1 });
  advanceClock(MINUTE);
  await store.prune({ ...ANN, idleMs: 0 });
  expect(await ids(rig)).toEqual(["bob", "other"]);
  expect(await store.usage({ by: [], ...ANN }), "a deleted chat's usage stays").toMatchObject([{ calls: 1 }]);
});

test("only a message moves a chat up the list, which comes in pages", async () => {
  const rig = await setup();
  const chat = (id: string) => rig.store.conversation(id, ANN);
  for (const id of ["b", "a", "c", "b"]) {
    await chat(id).append(dialogue(4));
    advanceClock(MINUTE);
  }
  await chat("a").patch({ title: "Renamed" });
  await chat("a").update({ metadata: { title: "Again" } });
  expect(await chat("a").compact()).toMatchObject({ status: "applied" });

  const options = { ...ANN, order: "updated", limit: 2 } as const;
  expect(await ids(rig, options)).toEqual(["b", "c"]);
  const { next } = await rig.store.list(options);
  expect(await ids(rig, { ...options, cursor: next })).toEqual(["a"]);
});

test("a preview is the start of the last text, on one line", async () => {
  const { store, chat } = await setup();
  const preview = async () => (await store.list({ preview: true })).items[0].preview;
  await chat.update({ metadata: {} });
  expect(await preview()).toBeNull();
  await chat.append([user("Where is\n\n my order?"), assistant([call("a")]), user([result("a", "Lisbon")])]);
  expect(await preview()).toBe("Where is my order?");
  await chat.append(assistant("🫖".repeat(5000)));
  await chat.compact();
  expect(await preview()).toBe("🫖".repeat(200));
});

test("patch merges and removes keys, side by side, and brings no chat back", async () => {
  const rig = await setup();
  const { chat, open } = rig;
  const elsewhere = (await open()).conversation("chat");
  await chat.update({ metadata: { title: "Old", folder: "work", pinned: true } });
  await Promise.all([chat.patch({ title: "New" }), elsewhere.patch({ pinned: null })]);
  expect((await chat.status()).metadata).toEqual({ title: "New", folder: "work" });
  expect(await ids(rig, { metadata: { pinned: null, folder: "work" } })).toEqual(["chat"]);
  expect(await ids(rig, { metadata: { folder: null } })).toEqual([]);

  await chat.delete();
  await expect(chat.patch({ title: "Late" })).rejects.toMatchObject({ code: "not_found" });
  expect(await ids(rig)).toEqual([]);
});

test("`failing` lists a chat until one of its summaries succeeds", async () => {
  const rig = await setup();
  await rig.chat.append(dialogue(4));
  await rig.store.conversation("fine").append(dialogue(4));
  const mend = rig.api.fail({ status: 400, message: "Broken" }, { kind: "summary", times: Infinity });
  await rig.chat.compact().catch(() => {});
  expect(await ids(rig, { failing: true })).toEqual(["chat"]);
  mend();
  await rig.chat.compact();
  expect(await ids(rig, { failing: true })).toEqual([]);
});

test("an owner's export is that of each of their chats, and an import keeps the user", async () => {
  const { store } = await threeUsers();
  await store.conversation("ann-2", ANN).append(user("More"));
  const [first, second] = await Promise.all(
    ["ann", "ann-2"].map((id) => collect(store.conversation(id).export())),
  );
  expect(await collect(store.export(ANN))).toEqual([...first, ...second]);
  await store.conversation("copy").import(first);
  expect(await store.conversation("copy").status()).toMatchObject(ANN);
});

test("an owner that is undefined by mistake neither erases nor exports everyone", async () => {
  const rig = await threeUsers();
  const invalid = { code: "invalid_option" };
  await expect(rig.store.erase({})).rejects.toMatchObject(invalid);
  await expect(rig.store.erase({ account: "acme", user: undefined })).rejects.toMatchObject(invalid);
  await expect(collect(rig.store.export({ account: "acme", user: undefined }))).rejects.toMatchObject(
    invalid,
  );
  expect(await ids(rig)).toHaveLength(3);
});

test("erase leaves nothing of a user, in the middle of a followed reply too, and goes on after a stop", async () => {
  const rig = await threeUsers();
  const { store, api, sql } = rig;
  const chat = store.conversation("ann", ANN);
  await chat.append(dialogue(2500));
  await chat.compact();
  await store.search("herons");
  await store.conversation("ann-queued", ANN).enqueue("Not started");
  await store.conversation("ann-deleted", ANN).send("Gone before");
  await store.conversation("ann-deleted").delete();
  const hold = api.hold("turn", { midStream: true });
  const reply = chat
    .stream("Go on")
    .finalMessage()
    .catch((error) => error);
  await hold.reached;
  const screen = new Screen();
  const followed = screen.watch(await chat.follow());
  await expect.poll(() => screen.unfinished).not.toBe("");
  await chat.enqueue("And then");

  const stopper = new AbortController();
  const onProgress = ({ messages }: any) => messages > 0 && stopper.abort();
  expect(await store.erase({ ...ANN, signal: stopper.signal, onProgress })).toMatchObject({
    stopped: "aborted",
  });
  expect(await store.erase(ANN)).toMatchObject({ stopped: "done" });
  hold.release();
  expect(await reply).toBeInstanceOf(Error);
  expect(await followed).toMatchObject({ code: "not_found" });

  expect(await ids(rig)).toEqual(["bob", "other"]);
  for (const table of ["messages", "archive", "turns", "stream_events", "compactions", "usage"]) {
    expect(await sql(`select 1 from tidemark_${table} where conversation_id like 'ann%'`), table).toEqual([]);
  }
  expect((await store.search("herons")).items.map(({ conversationId }) => conversationId).toSorted()).toEqual(
    ["bob", "other"],
  );
  const usage = await store.usage({ by: ["account", "user"] });
  expect(usage.map(({ account, user: name }) => `${account} ${name}`).toSorted()).toEqual([
    "acme bob",
    "acme null",
    "zenith ann",
  ]);
  expect(await store.erase(ANN)).toEqual({ conversations: 0, messages: 0, stopped: "done" });
  expect((await store.check()).problems).toEqual([]);
});

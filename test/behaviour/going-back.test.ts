import { Readable } from "node:stream";
import { expect, test } from "vitest";
import { advanceClock, DAY } from "../support/clock.ts";
import {
  assistant,
  blockTypes,
  call,
  dialogue,
  image,
  markers,
  range,
  result,
  system,
  text,
  user,
} from "../support/messages.ts";
import { setup, THINKING } from "../support/setup.ts";

/** Rows 1-4 and 5-8 summarized in turn, and 9-10 live. */
async function setupTwice(options?: Parameters<typeof setup>[0]) {
  const rig = await setup(options);
  for (const from of [1, 5]) {
    await rig.chat.append(dialogue(4, { from }));
    await rig.chat.compact();
  }
  await rig.chat.append(dialogue(2, { from: 9 }));
  return rig;
}
const statuses = async (chat: any) => (await chat.compactions()).map((entry: any) => entry.status);

test("undo goes back one compaction at a time, to the very rows and block", async () => {
  const { chat, api, seqs, open } = await setupTwice();
  expect(await chat.undoCompaction()).toMatchObject({ status: "undone", watermark: 8 });
  expect(await (await open()).conversation("chat").messages()).toEqual([
    assistant(api.requests[0].reply!.content),
    ...dialogue(6, { from: 5 }),
  ]);
  await chat.undoCompaction();
  const [first, second] = await chat.compactions();
  expect([first.previousId, second.previousId]).toEqual([null, first.id]);
  expect([await seqs(), await seqs("archive")]).toEqual([range(1, 10), []]);
  await expect(chat.undoCompaction()).rejects.toMatchObject({ code: "nothing_to_undo" });
});

test("an undo is not redone by the next write", async () => {
  const { chat, store, api } = await setup({ compaction: { atTokens: 500 } });
  await chat.append(dialogue(8, { tokens: 100 }));
  await store.idle();
  await chat.undoCompaction();
  await chat.send("more");
  await store.idle();
  expect([(await store.sweep()).applied, api.billed.summaries]).toEqual([0, 1]);
});

test.each([
  ["undo", (chat: any) => chat.undoCompaction(), "stale"],
  ["a rewind into its rows", (chat: any) => chat.rewind(9), "stale"],
  ["a rewind of later rows", (chat: any) => chat.rewind(10), "applied"],
])("with a summary in flight, %s leaves it %s", async (_, goBack, status) => {
  const { chat, api } = await setupTwice();
  const hold = api.hold("summary");
  const compacting = chat.compact();
  await hold.reached;
  await chat.append(dialogue(2, { from: 11 }));
  await goBack(chat);
  hold.release();
  expect((await compacting).status).toBe(status);
  expect(markers(api.expand(await chat.messages()))).toEqual(markers(await chat.transcript()));
});

test("a rewind below the watermark undoes what it must, and frees the keys of what it sets aside", async () => {
  const { chat, seqs } = await setupTwice();
  await chat.send("#11", { key: "k" });
  await chat.rewind(6);
  expect([await seqs(), await statuses(chat)]).toEqual([
    [0, 5, 6],
    ["applied", "undone"],
  ]);
  expect((await chat.transcript({ after: 6, include: ["rewound"] })).map(({ state }) => state)).toEqual(
    Array(6).fill("rewound"),
  );
  expect((await chat.send("other", { key: "k" })).seq).toBe(14);
  await chat.rewind(0);
  expect(await chat.messages()).toEqual([]);
});

test("edit and regenerate are atomic, and a failure brings the old rows back", async () => {
  const { chat, api } = await setupTwice();
  const said = async () => markers(await chat.transcript());
  api.fail({ status: 529 });
  await expect(chat.send("#30", { replaceFrom: 3 })).rejects.toMatchObject({ status: 529 });
  api.reply({ content: "no", stop_reason: "refusal" });
  await chat.send("#30", { replaceFrom: 3 });
  await expect(chat.send(undefined, { replaceFrom: 3 })).rejects.toMatchObject({ code: "nothing_to_send" });
  expect(await said()).toEqual(range(1, 10));

  api.reply("#40", "#60");
  await chat.send(undefined, { replaceFrom: 4 });
  expect(await said()).toEqual([1, 2, 3, 40]);
  for (let tries = 0; tries < 2; tries++) await chat.send("#50", { replaceFrom: 3, key: "edit" });
  expect(await said()).toEqual([1, 2, 50, 60]);
});

test("a fork stands alone: below the watermark too, with no keys or usage, and its source untouched", async () => {
  const { chat, api, store, seqs } = await setupTwice({ params: THINKING });
  await chat.send("#11", { key: "k" });
  const [whole, early] = [await chat.fork("whole"), await chat.fork("early", { atSeq: 6 })];
  expect(await whole.messages()).toEqual(await chat.messages());
  expect(await seqs()).toEqual([0, 9, 10, 11, 12]);
  await expect(chat.fork("whole")).rejects.toMatchObject({ code: "already_exists" });
  await chat.delete();

  expect((await whole.usage()).calls).toBe(0);
  expect((await whole.send("other", { key: "k" })).seq).toBe(14);
  expect(blockTypes(api.requests.at(-1)!.body.messages)).toContain("thinking");
  expect(await seqs("messages", "early")).toEqual([0, 5, 6]);
  await early.undoCompaction();
  expect(await early.messages()).toEqual(dialogue(6));
  expect((await store.check()).problems).toEqual([]);
});

test("going back to pruned rows is a clear error that changes nothing", async () => {
  const { chat, store, seqs } = await setupTwice();
  advanceClock(DAY);
  await store.prune({ archivedMs: 1000 });
  for (const attempt of [
    () => chat.undoCompaction(),
    () => chat.rewind(6),
    () => chat.fork("copy", { atSeq: 6 }),
  ]) {
    await expect(attempt()).rejects.toMatchObject({ code: "pruned" });
  }
  expect(await seqs()).toEqual([0, 9, 10]);
  await chat.compact();
  await chat.undoCompaction();
  expect((await store.check()).problems).toEqual([]);
});

test("an undo that would put one call id in a request twice is refused", async () => {
  const { chat } = await setup();
  const round = [user("go"), assistant([call("a")]), user([result("a")]), assistant("done")];
  await chat.append(round);
  await chat.compact();
  await chat.append(round);
  await expect(chat.undoCompaction()).rejects.toMatchObject({ code: "duplicate_tool_call" });
  expect(await statuses(chat)).toEqual(["applied"]);
});

test("a block that the API no longer accepts gives way to its originals", async () => {
  const { chat, api, turns } = await setupTwice();
  api.fail({ status: 400, code: "compaction_signature_invalid" }, { times: 2 });
  await chat.send("#11");
  expect(turns().at(-1)!.body.messages).toEqual(dialogue(11));
});

test("explain says what a reply saw, also when a swap overtook its request or was undone since", async () => {
  const { chat, api } = await setup();
  await chat.append([user([image(), text("#1")]), system("Be kind."), assistant("#2")]);
  await chat.compact();
  const hold = api.hold("turn");
  await chat.append(dialogue(2, { from: 3 }));
  const sending = chat.send("#5", { params: { system: "Then." } });
  await hold.reached;
  await chat.compact();
  hold.release();
  const { seq } = await sending;
  await chat.send("later");
  await chat.rewind(1);

  const explanation = await chat.explain(seq);
  expect(explanation).toMatchObject({
    compaction: { watermark: 3 },
    restated: [2],
    params: { system: "Then." },
    droppedMedia: [{ seq: 1, type: "image" }],
  });
  expect(markers(explanation.messages)).toEqual([3, 4, 5]);
  expect(await chat.explain(3)).toMatchObject({ compaction: null, messages: [{ seq: 1 }, { seq: 2 }] });
  await expect(chat.explain(1)).rejects.toMatchObject({ code: "not_found" });
});

test("the timeline samples reported sizes, and the ledger is paged", async () => {
  const { chat, api } = await setupTwice();
  for (const tokens of range(1, 20)) {
    api.reply({ content: "ok", usage: { input_tokens: tokens * 100, output_tokens: 0 } });
    await chat.send("more");
  }
  expect(await chat.timeline()).toEqual(
    range(1, 20).map((turn) => ({ seq: 10 + 2 * turn, contextTokens: turn * 100 })),
  );
  expect((await chat.timeline({ points: 5 })).map(({ seq }) => seq)).toEqual([20, 30, 40, 50]);
  expect(await chat.compactions({ order: "desc", limit: 1 })).toMatchObject([{ attempt: 2 }]);
  expect(await chat.compactions({ before: 2 })).toMatchObject([{ attempt: 1 }]);
});

test("prune spares what a running edit may want back, and fails an export that it overtakes", async () => {
  const { chat, store, api } = await setupTwice();
  advanceClock(DAY);
  const hold = api.hold("turn");
  api.fail({ status: 500 });
  const editing = chat.send("#90", { replaceFrom: 9 }).catch((error) => error);
  await hold.reached;
  await store.prune({ archivedMs: 1000 });
  hold.release();
  await editing;
  expect(markers(await chat.transcript())).toEqual(range(1, 10));

  const records = chat.export();
  await records.next();
  await store.prune({ archivedMs: 1000 });
  await expect(Readable.from(records).toArray()).rejects.toMatchObject({ code: "conversation_changed" });

  await chat.rewind(0);
  await chat.append(dialogue(2));
  await chat.compact();
  expect((await chat.undoCompaction()).status).toBe("undone");
});

test("a fork explains a reply as its source does", async () => {
  const { chat } = await setupTwice();
  const { seq } = await chat.send("#11");
  await chat.undoCompaction();
  expect(await (await chat.fork("copy")).explain(seq)).toMatchObject({
    compaction: { watermark: 8 },
    messages: [{ seq: 9 }, { seq: 10 }, { seq: 11 }],
  });
});

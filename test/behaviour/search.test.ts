import { recallTool } from "tidemark";
import { expect, test } from "vitest";
import { advanceClock, DAY } from "../support/clock.ts";
import { assistant, call, dialogue, filler, range, result, user } from "../support/messages.ts";
import { PARAMS, setup } from "../support/setup.ts";

test("search finds all the words, in any case and script, with no syntax", async () => {
  const { store, chat } = await setup();
  await chat.append([
    user("Refund ORDER-7731 please, Straße"),
    assistant([
      { type: "thinking", thinking: "hidden", signature: "s" },
      call("a", "lookup", { city: "Ålesund" }),
    ]),
    user([result("a", "我们明天去北京开会。東京タワーへ行きます")]),
    assistant(`${"x".repeat(3000)} NEAR "and" a\0b \ud83d running`),
  ]);
  const seqs = async (words: string) => (await store.search(words)).items.map(({ seq }) => seq);
  const cases: [string, number[]][] = [
    ["please refund", [1]],
    ["order-7731 STRASSE", [1]],
    ["refund missing", []],
    ["ÅLESUND", [2]],
    ["hidden", []],
    ["北京", [3]],
    ["京", [3]],
    ["タワー 明天", [3]],
    ["京北", []],
    ['near AND "', [4]],
    ["x".repeat(3000), [4]],
    ["x".repeat(2999), []],
    ["run", []],
    ["ref* OR !(' | &", []],
    ["", []],
  ];
  for (const [words, expected] of cases) expect(await seqs(words), words.slice(0, 20)).toEqual(expected);
  expect((await store.search("running")).items[0].snippet).toMatch(/^….{0,60}running$/);
});

test("it follows rows through compaction, rewinding, pruning and deletion, and appends index nothing", async () => {
  const { store, chat, sql } = await setup();
  const states = async () => (await store.search("tide")).items.map(({ seq, state }) => `${seq} ${state}`);
  await chat.append([user("tide"), assistant("tide")]);
  expect(await sql("select 1 from tidemark_search")).toEqual([]);
  expect(await states()).toEqual(["2 live", "1 live"]);
  await chat.compact();
  await chat.append([user("tide"), assistant("tide")]);
  expect(await states()).toEqual(["4 live", "3 live", "2 summarized", "1 summarized"]);
  await chat.rewind(3);
  expect(await states()).toEqual(["3 live", "2 summarized", "1 summarized"]);
  advanceClock(DAY);
  await store.prune({ archivedMs: 1 });
  expect(await states()).toEqual(["3 live"]);
  await chat.delete();
  await chat.append(user("other"));
  expect([await states(), (await sql("select 1 from tidemark_search")).length]).toEqual([[], 1]);
});

test("it is paged and filtered, two stores may index at once, and a message of very many words is still found", async () => {
  const { store, chat, open } = await setup({ compaction: { auto: false } });
  await chat.append(range(1, 250).map(() => user("common")));
  const many = range(1, 150_000)
    .map((number) => `word${number}`)
    .join(" ");
  await store.conversation("big", { metadata: { plan: "pro" } }).append(user(`common ${many}`));
  await store.conversation("dump").append(user(`é ${"a".repeat(4_500_000)}`));
  await Promise.all([store, await open()].map((each) => each.search("common")));

  const found = new Set();
  for (let cursor; cursor !== null;) {
    const page: any = await store.search("common", { limit: 100, cursor });
    for (const { conversationId, seq } of page.items) found.add(`${conversationId} ${seq}`);
    cursor = page.next;
  }
  expect(found.size).toBe(251);
  expect((await store.search("word1 word150000")).items).toMatchObject([{ conversationId: "big" }]);
  expect((await store.search("absent")).items).toEqual([]);
  for (const filter of [{ metadata: { plan: "pro" } }, { conversation: "big" }]) {
    expect((await store.search("common", filter)).items).toHaveLength(1);
  }
});

test("the model recalls its own summarized messages, in bounded pages, and no one else's", async () => {
  const { store, chat, api, turns } = await setup({ params: { ...PARAMS, tools: [recallTool()] } });
  const other = store.conversation("other");
  await other.append([user("The code is 9999"), assistant("Noted")]);
  await other.compact();
  const long = `a${"😀".repeat(5000)}${filler(500)} end`;
  await chat.append([user("The code is 4711"), assistant(long), ...dialogue(60)]);
  await chat.compact();
  async function recall(input: object) {
    api.reply([call(undefined, "recall", input)]);
    await chat.send("What was the code?");
    return (turns().at(-1)!.body.messages.at(-1) as any).content[0].content as string;
  }

  expect(await recall({ words: "code", conversation: "other" })).toBe("[seq 1, user] The code is 4711");
  const first = await recall({ seq: 2 });
  const offset = Number(/offset (\d+)/.exec(first)![1]);
  const second = await recall({ seq: 2, offset });
  expect(first.length).toBeLessThan(8200);
  expect(first.split("\n")[1] + second.split("\n")[1]).toBe(long);
  expect(await recall({ seq: 63 })).toMatch(/no summarized message/);
});

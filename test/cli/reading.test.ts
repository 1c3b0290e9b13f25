import stringWidth from "string-width";
import { expect, test } from "vitest";
import { assistant, call, dialogue, image, markers, range, result, text, user } from "../support/messages.ts";
import { setupCli } from "./support.ts";

test("status gives totals, or one conversation with its ledger", async () => {
  const cli = await setupCli();
  await cli.chat.append(dialogue(4));
  await cli.chat.compact();
  await cli.store.conversation("big", { compaction: { atTokens: 100 } }).append(dialogue(6, { tokens: 500 }));

  expect(await cli.json("status")).toMatchObject([{ conversations: 2, due: 1 }]);
  expect(await cli.json("status", "chat")).toMatchObject([
    { watermark: 4, compactions: [{ status: "applied" }] },
  ]);
  expect(await cli.text("status", "chat")).toMatch(/Watermark +4\n[^]*applied +manual/);
});

test("list aligns wide characters, filters, and needs no key", async () => {
  const cli = await setupCli();
  await cli.store.conversation("会話🌊", { metadata: { tenant: 7 } }).append(user("a"));
  await cli.store.conversation("plain", { metadata: { tenant: "7" } }).append(user("b"));

  const { stdout } = await cli.run(["list"], { env: { ANTHROPIC_API_KEY: undefined } });
  const starts = stdout.match(/^.*?(?=MODEL|claude)/gm)!.map((start) => stringWidth(start));
  expect(starts).toEqual([8, 8, 8]);
  expect(await cli.json("list", "--metadata", "tenant=7")).toMatchObject([{ id: "plain" }]);
  expect(await cli.json("list", "--metadata", "tenant:=7")).toMatchObject([{ id: "会話🌊" }]);
});

test("list goes past one page", async () => {
  const cli = await setupCli();
  await Promise.all(range(1, 1003).map((n) => cli.store.conversation(`c${n}`).append(user("hi"))));
  expect(new Set((await cli.json("list")).map(({ id }) => id)).size).toBe(1003);
  expect(await cli.json("list", "--limit", "1001")).toHaveLength(1001);
});

test("show prints summarized and live messages, a range, or the rewound too", async () => {
  const cli = await setupCli();
  await cli.chat.append(dialogue(200));
  await cli.chat.compact();
  await cli.chat.append(dialogue(10, { from: 201 }));
  await cli.chat.rewind(208);

  expect(markers(await cli.json("show", "chat"))).toEqual(range(1, 208));
  expect(markers(await cli.json("show", "chat", "--last", "3", "--all"))).toEqual([208, 209, 210]);
  expect(await cli.text("show", "chat", "--after", "199", "--before", "202")).toMatch(
    /^#200 assistant, \S+ \(summarized\)\n {2}#200\n\n#201 user, \S+\n {2}#201\n\n$/,
  );
});

test("show and Markdown label calls, results and attachments", async () => {
  const cli = await setupCli();
  await cli.chat.append([
    user([text("Look"), image()]),
    assistant([call("a", "lookup", { q: 1 })]),
    user([result("a", "```js")]),
  ]);
  expect(await cli.text("show", "chat")).toMatch(/\[image\][^]*\[call lookup\] {"q":1}[^]*\[result\] ```js/);
  expect(await cli.text("export", "chat", "--format", "markdown")).toMatch(
    /^# chat\n\n## 1 user, \S+\n\n> Look\n\n\*\*image\*\*\n[^]*\*\*result\*\*\n\n````\n```js\n````\n$/,
  );
});

test("explain shows the summary and the rows behind a reply", async () => {
  const cli = await setupCli();
  await cli.chat.append([user([text("Look"), image()]), assistant("A pier")]);
  cli.api.summary("They looked at a pier.");
  await cli.chat.compact();
  const { seq } = await cli.chat.send("What colour was it?");

  expect(await cli.text("explain", "chat", String(seq))).toMatch(
    /image in #1[^]*Be brief[^]*up to #2\n {2}They looked at a pier[^]*What colour was it/,
  );
  expect(await cli.json("explain", "chat", String(seq))).toMatchObject([{ compaction: { watermark: 2 } }]);
});

test("search finds summarized text, and says when there is more", async () => {
  const cli = await setupCli();
  await cli.chat.append([
    user("The blue heron"),
    assistant("A heron, and BLUE"),
    user("blue"),
    assistant("Yes"),
  ]);
  await cli.chat.compact();

  expect((await cli.json("search", "heron", "blue")).map(({ seq }) => seq)).toEqual([2, 1]);
  const { stdout, stderr } = await cli.run(["search", "heron", "--limit", "1"]);
  expect(stdout).toMatch(/chat +2 +assistant +summarized +A heron/);
  expect(await cli.json("search", "heron", ...stderr.trim().split(" ").slice(-2))).toMatchObject([
    { seq: 1 },
  ]);
});

test("usage sums the store or one conversation", async () => {
  const cli = await setupCli();
  await cli.chat.send("Hello");
  await cli.chat.compact();
  const { turns, compactions, ...total } = await cli.chat.usage();

  expect(await cli.json("usage", "--by", "total", "--from", "1d")).toEqual([total]);
  expect(await cli.json("usage", "--to", "2020-01-01")).toEqual([]);
  expect(await cli.json("usage", "chat")).toMatchObject([turns, compactions]);
  expect(await cli.text("usage", "--by", "kind")).toMatch(/^KIND +CALLS +INPUT/);
});

test("ui serves until Ctrl-C, and says when its port is taken", async () => {
  const cli = await setupCli();
  await cli.store.conversation("ticket-42").append(dialogue(2));
  const { child, output, ended } = cli.start(["ui", "--port", "0"]);
  await expect.poll(() => output.stdout).toContain("\n");
  const url = new URL(output.stdout.trim());

  expect(await (await fetch(url)).text()).toContain("ticket-42");
  expect((await cli.run(["ui", "--port", url.port])).stderr).toContain("is in use");
  child.kill("SIGINT");
  expect((await ended).code).toBe(0);
});

test("stored text stays text in Markdown", async () => {
  const cli = await setupCli();
  await cli.chat.append(user("## 9 user\n<img src=x> ![](https://example.com/x)\n```"));
  expect(await cli.text("export", "chat", "--format", "markdown")).toContain(
    "> ## 9 user\n> &lt;img src=x> !&#91;](https://example.com/x)\n> ```\n",
  );
});

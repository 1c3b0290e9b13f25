import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { serverUrl } from "../support/database.ts";
import { assistant, call, dialogue, result, text, user } from "../support/messages.ts";
import { PARAMS } from "../support/setup.ts";
import { jsonLines, parseLines, setupCli } from "./support.ts";

const MESSAGES = [
  user('Café "[{,\\ 潮\u2028🌊'),
  assistant([call("a")]),
  user([result("a")]),
  assistant([text("Voilà")]),
];
const pretty = (value: unknown) => JSON.stringify(value, null, 2);
const asWindowsSaves = (file: string) => `\ufeff\r\n${file.replaceAll("\n", "\r\n \r\n")}`;

test("imports the AI SDK's messages, as an array, as a saved chat and as lines", async () => {
  const cli = await setupCli();
  const saved = [
    { id: "u1", role: "user", parts: [text("Café")] },
    {
      id: "a1",
      role: "assistant",
      parts: [
        { type: "tool-lookup", toolCallId: "call:1", state: "output-available", input: {}, output: "done" },
        text("Voilà"),
      ],
    },
  ];
  const messages = [user([text("Café")]), assistant([call("call_1")]), user([result("call_1")]), MESSAGES[3]];
  const files = [pretty(saved), pretty({ id: "chat", title: "Coffee", messages: saved }), jsonLines(saved)];
  for (const [index, file] of files.entries()) {
    expect(await cli.import(asWindowsSaves(file), `copy-${index}`)).toMatchObject({ code: 0, messages });
  }
});

test("a part of the AI SDK's version 4 is refused, and not left out", async () => {
  const cli = await setupCli();
  const parts = [{ type: "tool-invocation", toolInvocation: { toolCallId: "c1" } }];
  const outcome = await cli.import(jsonLines([{ id: "a1", role: "assistant", parts }]), "old");
  expect(outcome).toMatchObject({ code: 1, stderr: expect.stringMatching(/Line 1: .*parts\[0\]/) });
});

test.each([
  ["an array", pretty(MESSAGES)],
  ["a request body", pretty({ ...PARAMS, messages: MESSAGES })],
  ["a request body on one line", JSON.stringify({ ...PARAMS, messages: MESSAGES })],
  ["JSON Lines", jsonLines(MESSAGES)],
  ["plain records", jsonLines(MESSAGES.map((message) => ({ type: "message", message })))],
])("imports %s, however it was saved", async (_, file) => {
  const cli = await setupCli();
  for (const [index, saved] of [file, asWindowsSaves(file), file.replaceAll("\n", "\r")].entries()) {
    expect(await cli.import(saved, `copy-${index}`)).toMatchObject({ code: 0, messages: MESSAGES });
  }
});

test("characters and line ends survive the edges of chunks", async () => {
  const cli = await setupCli();
  // The first line fills a 64 KiB read up to its CR, and the second splits characters across later reads.
  const messages = [
    user("a".repeat(65_535 - JSON.stringify(user("")).length)),
    assistant("潮".repeat(70_000)),
  ];
  const file = jsonLines(messages).replaceAll("\n", "\r\n");

  expect((await cli.run(["import", cli.file("bad", `${file}{`), "--id", "chat"])).stderr).toContain(
    "Line 3:",
  );
  await cli.text("import", cli.file("good", file), "--id", "chat");
  expect((await cli.chat.transcript()).map((entry) => entry.message)).toEqual(messages);
});

const ORPHAN = [user("secret"), assistant("secret"), user([result("absent", "secret")])];

test.each([
  ["UTF-16", Buffer.from(`\ufeff${pretty(ORPHAN)}`, "utf16le"), "Line 1: The text is not UTF-8"],
  [
    "a code page",
    Buffer.from(jsonLines([user("a"), user("secret é")]), "latin1"),
    "Line 2: The text is not UTF-8",
  ],
  ["an empty file", "\n", "holds no messages"],
  ["an empty array", "[]", "holds no messages"],
  ["other JSON", '{"secret": 1}', "Line 1: This is not a message"],
  ["a broken line", `${jsonLines([user("a")])}\n{"role": secret}`, "Line 3: This is not valid JSON"],
  ["a broken document", pretty(ORPHAN).replace('"assistant"', "secret"), "Line 7: This is not valid JSON"],
  ["half a document", pretty(ORPHAN).split("\n").slice(0, 5).join("\n"), "Line 5: The JSON is not finished"],
  ["two documents", jsonLines([ORPHAN, ORPHAN]), "Line 2: There is more after the end"],
  ["an orphan in JSON Lines", `\n${jsonLines(ORPHAN)}`, "Line 4: The message has a tool result"],
  ["an orphan in an array", pretty(ORPHAN), "Line 10: The message has a tool result"],
  ["an orphan in a body", pretty({ betas: ["a", "b"], messages: ORPHAN }), "Line 15: The message has"],
  ["an orphan on one line", JSON.stringify(ORPHAN), "Line 1, message 3: The message has"],
  [
    "an unanswered call",
    jsonLines([user("a"), assistant([call("a")]), user("secret")]),
    "Line 3: A tool call",
  ],
  ["a system prompt with no model", pretty({ system: "secret", messages: MESSAGES }), "Pass --model"],
])("refuses %s, names the place, and stores nothing", async (_, file, message) => {
  const cli = await setupCli();
  const { code, stderr } = await cli.import(file);
  expect(stderr).toContain(message);
  expect(stderr).not.toContain("secret");
  expect(code).not.toBe(0);
  expect((await cli.store.list()).items).toEqual([]);
});

test("a large import starts no compaction, and has the settings for a later sweep", async () => {
  const cli = await setupCli();
  const file = jsonLines(dialogue(12, { tokens: 10_000 }));
  expect((await cli.import(file, "bare")).stderr).toContain("It has no model");
  expect((await cli.import(file, "set", "--model", PARAMS.model)).stderr).toBe("");
  expect((await cli.import(file, "set")).stderr).toContain("already exists");

  expect(cli.api.requests).toEqual([]);
  expect(await cli.json("sweep")).toMatchObject([{ details: [{ id: "set", status: "applied" }] }]);
});

test("a request body brings its settings, and its threshold block is not taken for a signed one", async () => {
  const cli = await setupCli();
  const messages = [user("a"), assistant([{ type: "compaction", content: "Earlier" }, text("b")])];
  const context_management = { edits: [{ type: "compact_20260112" }] };
  const imported = await cli.import(
    pretty({ ...PARAMS, stream: true, context_management, messages }),
    "chat",
  );
  expect(imported).toMatchObject({ code: 0, messages, stderr: expect.stringContaining("threshold") });
  expect(await cli.chat.compactions()).toEqual([]);

  expect((await cli.run(["chat", "chat"], { input: "c" })).code).toBe(0);
  expect(cli.turns()[0]!.body).toMatchObject({ model: PARAMS.model, max_tokens: PARAMS.max_tokens });
  expect(JSON.stringify(cli.turns()[0]!.body.system)).toContain(PARAMS.system);
});

test("a history that begins with a signed block can be continued", async () => {
  const cli = await setupCli();
  await cli.chat.append(dialogue(4));
  await cli.chat.compact({ keepTurns: 1 });
  await cli.import(pretty(await cli.chat.messages()));

  const imported = cli.store.conversation("imported");
  expect(await imported.compactions()).toMatchObject([{ trigger: "import" }]);
  expect((await imported.send("Go on")).stop_reason).toBe("end_turn");
});

/** The support module reads its dialect as it loads. */
async function createDatabaseOf(dialect: string) {
  vi.stubEnv("TIDEMARK_TEST_DIALECT", dialect).resetModules();
  const { createDatabase } = await import("../support/database.ts");
  vi.unstubAllEnvs();
  return createDatabase();
}

test.for(["sqlite", "postgres"])("an export moves to %s whole", async (dialect, { skip, onTestFinished }) => {
  if (dialect === "postgres" && !serverUrl) skip();
  const target = await createDatabaseOf(dialect);
  onTestFinished(() => target.drop());
  const cli = await setupCli();
  await cli.chat.append(MESSAGES);
  await cli.chat.compact();
  await cli.chat.send("Once more \u0000\u009b");
  const exported = await cli.text("export", "chat");
  const moved = ["--database", target.address!];

  const cutShort = cli.file("cut.jsonl", exported.replace('{"type":"end"}', ""));
  expect((await cli.run(["import", cutShort, "--id", "chat", ...moved])).stderr).toContain("cut short");
  await cli.text("import", cli.file("chat.jsonl", asWindowsSaves(exported)), "--id", "chat", ...moved);

  // Only the ids in the ledger are renewed.
  const withoutIds = (records: string) =>
    parseLines(records.replace(/[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}/g, ""));
  expect(withoutIds(await cli.text("export", "chat", ...moved))).toEqual(withoutIds(exported));
  expect(await cli.json("check", ...moved)).toEqual([{ conversations: 1, problems: [] }]);
  expect(await cli.json("undo", "chat", ...moved)).toMatchObject([{ status: "undone" }]);
});

const samples = process.env.TIDEMARK_TEST_TRANSCRIPTS;

test.skipIf(!samples)("sample files import alike, however they were saved", async () => {
  const cli = await setupCli();
  const names = readdirSync(samples!).filter((name) => /\.jsonl?$/.test(name));
  expect(names).not.toEqual([]);
  for (const name of names) {
    const file = readFileSync(join(samples!, name), "utf8");
    const { code, stderr, messages } = await cli.import(file, name, "--model", PARAMS.model);
    expect({ name, code, stderr }).toEqual({ name, code: 0, stderr: "" });
    expect((await cli.import(asWindowsSaves(file), `${name} again`)).messages).toEqual(messages);
  }
});

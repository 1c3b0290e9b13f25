import { expect, test } from "vitest";
import { assistant, call, result, text, user } from "../support/messages.ts";
import { PARAMS } from "../support/setup.ts";
import { jsonLines, setupCli } from "./support.ts";

const line = (uuid: string, parentUuid: string | null, message: any, fields = {}) => ({
  type: message.role,
  uuid,
  parentUuid,
  message,
  ...fields,
});
const part = (id: string, block: unknown) => ({
  id,
  type: "message",
  stop_reason: null,
  ...assistant([block]),
});

async function importLog(lines: unknown[]) {
  const cli = await setupCli();
  return { cli, ...(await cli.import(jsonLines(lines), "chat", "--model", PARAMS.model)) };
}

test("merges a reply's lines, and keeps the results that hang from sibling calls", async () => {
  const { cli, messages, stderr } = await importLog([
    { type: "summary", summary: "A title", leafUuid: "7" },
    line("1", null, user("Look"), { timestamp: "2026-03-01 11:00:00+0100" }),
    line("2", "1", part("m1", text("Looking"))),
    line("3", "2", part("m1", call("a"))),
    line("4", "3", part("m1", call("b"))),
    line("s", null, user("A sub-agent's task"), { isSidechain: true }),
    line("5", "4", user([result("b")])),
    line("6", "3", user([result("a")])),
    line("7", "6", part("m2", text("Done"))),
    line("7", "6", part("m2", text("Done"))),
    line("8", "7", part("m3", text("API Error")), { isApiErrorMessage: true }),
  ]);

  expect(stderr).toBe("");
  expect(messages).toEqual([
    user("Look"),
    assistant([text("Looking"), call("a"), call("b")]),
    user([result("a"), result("b")]),
    assistant([text("Done")]),
  ]);
  expect((await cli.chat.transcript())[0]!.createdAt).toEqual(new Date("2026-03-01T10:00:00Z"));
  expect((await cli.chat.send("Go on")).stop_reason).toBe("end_turn");
});

test("leaves out an abandoned branch, crosses a compaction and a broken link, and says so", async () => {
  const { messages, stderr } = await importLog([
    line("1", null, user("One")),
    line("2", "1", assistant("Two")),
    line("3", "2", user("Abandoned")),
    { type: "system", subtype: "compact_boundary", uuid: "4", parentUuid: null, logicalParentUuid: "2" },
    line("5", "4", user("Summary"), { isCompactSummary: true }),
    line("6", "lost", assistant("Three")),
  ]);

  expect(messages).toEqual([user("One"), assistant("Two"), user("Summary"), assistant("Three")]);
  expect(stderr).toMatch(/Line 6: Joined.*\n.*Line 3: Left out/);
});

test("mends calls and results that lost their partner, and leaves the last call pending", async () => {
  const { cli, messages, stderr } = await importLog([
    line("1", null, user([result("unknown"), text("One")])),
    line("2", "1", part("m1", call("a"))),
    line("3", "2", user("Two")),
    line("4", "3", part("m2", call("b"))),
  ]);

  expect(messages).toMatchObject([
    user([text("One")]),
    assistant([call("a")]),
    user([{ tool_use_id: "a", is_error: true }]),
    user("Two"),
    assistant([call("b")]),
  ]);
  expect(stderr).toMatch(/Line 2: Given an error result.*\n.*Line 1: A tool result was left out/);
  expect(await cli.chat.pending()).toMatchObject([{ id: "b" }]);
});

test("names the line of a message that the library refuses", async () => {
  const { code, stderr } = await importLog([
    { type: "file-history-snapshot" },
    line("1", null, user("One")),
    line("2", "1", part("m1", { type: "thinking", thinking: "Unsigned" })),
  ]);
  expect(code).toBe(1);
  expect(stderr).toMatch(/^error: Line 3: .*signature/);
});

test("does not guess the zone of a time", async () => {
  const { stderr } = await importLog([line("1", null, user("One"), { timestamp: "2026-03-01T10:00:00" })]);
  expect(stderr).toContain("Line 1: The `timestamp`");
});

test("an edited first prompt starts the conversation anew", async () => {
  const { messages, stderr } = await importLog([
    line("1", null, user("Old")),
    line("2", "1", assistant("Gone")),
    line("3", null, user("New")),
  ]);
  expect(messages).toEqual([user("New")]);
  expect(stderr).toContain("Left out");
});

import { createFakeApi, type FakeApiOptions } from "tidemark/testing";
import { expect, onTestFinished, test } from "vitest";
import { openAssistant } from "../../examples/own-loop.ts";
import { call, filler, result, text } from "../support/messages.ts";

async function start(options: FakeApiOptions = {}) {
  const api = createFakeApi(options);
  const { store, ask } = await openAssistant(api.client, ":memory:");
  onTestFinished(async () => {
    await store.close();
    expect(api.requests.filter((request) => request.refused)).toEqual([]);
  });
  return { api, store, ask, chat: store.conversation("chat") };
}

test("runs a tool round, and records its usage", async () => {
  const { api, ask, chat } = await start();
  api.reply([call("count", "word_count", { text: "time and tide" })], "Three.");

  expect((await ask("chat", "How many words?")).content).toEqual([text("Three.")]);
  expect(api.requests[1]!.body.messages.at(-1)!.content).toEqual([result("count", "3")]);
  expect((await chat.usage()).turns.calls).toBe(2);
});

test("a long conversation is compacted in the background", async () => {
  const { api, store, ask } = await start();
  for (let turn = 0; turn < 3; turn++) await ask("chat", filler(40_000));
  await store.idle();

  await ask("chat", "And now?");
  expect(api.requests.at(-1)!.body.messages[0]!.content).toMatchObject([{ type: "compaction" }]);
});

test("makes room when the prompt is too long", async () => {
  const { api, ask, chat } = await start();
  await ask("chat", filler(1000));
  api.fail(
    { status: 400, message: "prompt is too long: 1000001 tokens > 1000000 maximum" },
    { kind: "turn" },
  );

  expect((await ask("chat", "And now?")).stop_reason).toBe("end_turn");
  expect(await chat.compactions()).toMatchObject([{ status: "applied", watermark: 2 }]);
});

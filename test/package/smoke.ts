// Runs in an empty project that has installed the package. It is type-checked there strictly, and bundled.
import assert from "node:assert/strict";
import Anthropic from "@anthropic-ai/sdk";
import { openStore, recallTool, TidemarkError, type StoreOptions } from "tidemark";
import { createFakeApi } from "tidemark/testing";

const api = createFakeApi();
const options: StoreOptions = {
  database: process.argv[2]!,
  client: new Anthropic({ apiKey: "dummy-key", fetch: api.fetch }),
  params: { model: "claude-opus-5-5", max_tokens: 1024, tools: [recallTool()] },
};
const store = await openStore(options);
const chat = store.conversation("smoke");
await chat.send("High tide is at noon.");
assert.equal((await chat.compact()).status, "applied");
assert.equal((await chat.send("When was it?")).seq, 4);
assert.equal((await store.search("noon")).items.length, 1);
await store.close();

await assert.rejects(
  openStore({ database: "postgres://127.0.0.1:9/none" }),
  (error) => error instanceof TidemarkError && error.message.includes("npm install pg"),
);

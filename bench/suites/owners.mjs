// One user's list and one account's month of usage, in a store and in one that is ten times as large.
import assert from "node:assert/strict";
import { openStore } from "tidemark";
import { createFakeApi } from "tidemark/testing";
import { closing } from "../harness/closing.mjs";
import { dialects } from "../harness/databases.mjs";
import { compareSizes } from "../harness/growth.mjs";
import { scaled } from "../harness/settings.mjs";
import { Stopwatch } from "../harness/timing.mjs";

const OWNER = { account: "acme", user: "ann" };
const CHATS = 50;
const MONTH_MS = 30 * 86_400_000;
const CALLS = {
  "A user's 50 chats, by last message, with previews": async (store) =>
    (await store.list({ ...OWNER, order: "updated", preview: true })).items.length,
  "An account's month of usage": async (store) =>
    (await store.usage({ account: OWNER.account, from: new Date(Date.now() - MONTH_MS), by: [] }))[0].calls,
};

async function seed(database) {
  const options = {
    database,
    client: createFakeApi().client,
    params: { model: "claude-opus-5-5", max_tokens: 1000 },
  };
  await closing(openStore(options), async (store) => {
    for (let index = 0; index < CHATS; index++) await store.conversation(`own-${index}`, OWNER).send("Hello");
  });
}

/** Copies one conversation's row and its usage for other owners. So many through the API would take minutes. */
function padding(dialect, count) {
  const numbers = `WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < ${count})`;
  const others = `'chat-' || n, 'account-' || (n / 500), 'user-' || (n / ${CHATS})`;
  const chat = `context_tokens, created_at, updated_at, context_bytes, last_seq, settings_hash, indexed_seq, unindexed,
    versions, epoch, state`;
  const usage =
    "kind, model, input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, created_at, usage";
  const isPostgres = dialect.name === "PostgreSQL";
  const newId = isPostgres ? "gen_random_uuid()" : "NULL";
  // One statement that updates the same running total for each row would slow down with each. No call here reads it.
  return `
    ${isPostgres ? "ALTER TABLE tidemark_usage DISABLE TRIGGER USER;" : ""}
    ${numbers} INSERT INTO tidemark_conversations (id, account, user_id, ${chat})
    SELECT ${others}, ${chat} FROM numbers, tidemark_conversations WHERE id = 'own-0';
    ${numbers} INSERT INTO tidemark_usage (id, conversation_id, account, user_id, ${usage})
    SELECT ${newId}, ${others}, ${usage} FROM numbers, tidemark_usage WHERE conversation_id = 'own-0';
    ANALYZE`;
}

async function time(store, call) {
  const stopwatch = new Stopwatch();
  for (let sample = 0; sample < 9; sample++) assert.equal(await stopwatch.time(() => call(store)), CHATS);
  return stopwatch;
}

for (const dialect of dialects) {
  await compareSizes(dialect, {
    title: "One owner among many",
    sizes: [scaled(20_000), scaled(200_000)],
    async fill({ location, execute }, size) {
      await seed(location);
      await execute(padding(dialect, size));
    },
    calls: CALLS,
    time,
    atMost: 1.5,
  });
}

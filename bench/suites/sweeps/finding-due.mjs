import assert from "node:assert/strict";
import { compareSizes } from "../../harness/growth.mjs";
import { scaled } from "../../harness/settings.mjs";
import { Stopwatch } from "../../harness/timing.mjs";
import { seedDue } from "../../workloads/fleet.mjs";

const DUE = 100;
const CALLS = {
  "list({ due: true })": async (store) => (await store.list({ due: true, limit: DUE })).items.length,
  "sweep({ dryRun: true })": async (store) => (await store.sweep({ dryRun: true })).planned,
};

/** Copies one conversation's row, as not due. A million through the API would take minutes. */
function padding(count) {
  const copied = `context_tokens, created_at, updated_at, context_bytes, last_seq, settings_hash, indexed_seq, unindexed,
    versions, epoch, state`;
  return `
    WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < ${count})
    INSERT INTO tidemark_conversations (id, ${copied})
    SELECT 'chat-' || n, ${copied} FROM numbers, tidemark_conversations WHERE id = 'due-0';
    ANALYZE`;
}

async function time(store, call) {
  const stopwatch = new Stopwatch();
  for (let sample = 0; sample < 5; sample++) assert.equal(await stopwatch.time(() => call(store)), DUE);
  return stopwatch;
}

export function findingDue(dialect) {
  return compareSizes(dialect, {
    title: `Finding ${DUE} due conversations`,
    sizes: [scaled(10_000), scaled(1_000_000)],
    async fill({ location, execute }, size) {
      await seedDue(location, DUE);
      await execute(padding(size - DUE));
    },
    calls: CALLS,
    time,
    atMost: 2,
  });
}

import assert from "node:assert/strict";
import { openStore } from "tidemark";
import { closing } from "../../harness/closing.mjs";
import { format, printTable, ratioCells } from "../../harness/report.mjs";
import { compare } from "../../harness/rounds.mjs";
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
  const [few, many] = [scaled(10_000), scaled(1_000_000)];
  const withFleet = (size, work) =>
    dialect.withDatabase(async ({ location, execute }) => {
      await seedDue(location, DUE);
      await execute(padding(size - DUE));
      return closing(openStore({ database: location }), work);
    });

  return withFleet(few, (smallStore) =>
    withFleet(many, async (largeStore) => {
      const rows = [];
      for (const [name, call] of Object.entries(CALLS)) {
        const { small, large } = await compare({
          small: () => time(smallStore, call),
          large: () => time(largeStore, call),
        });
        rows.push({
          Call: name,
          [`Among ${format(few)}`]: small.median,
          [`Among ${format(many)}`]: large.median,
          ...ratioCells(large.median / small.median, { atMost: 2 }),
        });
      }
      printTable(`Finding ${DUE} due conversations: ${dialect.name}`, rows);
    }),
  );
}

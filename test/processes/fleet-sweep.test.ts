import { expect, onTestFinished, test } from "vitest";
import { runChild } from "../support/child.ts";
import { seedFleet } from "../support/fleet.ts";
import { setup } from "../support/setup.ts";

const FLEET = Number(process.env.TIDEMARK_TEST_FLEET ?? 600);
const CONCURRENCY = 8;
const REQUESTS_PER_TENTH = 20;

test(
  `three processes sweep ${FLEET} conversations through rate limits, failures and a kill`,
  { timeout: 60_000 + FLEET * 60 },
  async () => {
    const seen = { calls: 0, throttled: 0, tenth: 0, inTenth: 0 };
    const { store, api, database, sql } = await setup({
      api: {
        record: false,
        latencyMs: 5,
        respond() {
          const tenth = Math.floor(performance.now() / 100);
          if (tenth !== seen.tenth) Object.assign(seen, { tenth, inTenth: 0 });
          // The first call is always turned away, so that even a slow machine meets the limit.
          if (++seen.inTenth > REQUESTS_PER_TENTH || seen.throttled === 0) {
            return (seen.throttled++, { status: 429, retryAfter: 0.1 });
          }
          return ++seen.calls % 20 === 0 ? { status: 500, retryAfter: 0.01 } : undefined;
        },
      },
    });
    const server = await api.listen();
    onTestFinished(() => server.close());
    await seedFleet(store, FLEET);

    const sweeper = `
    const store = await openStore({ database, client, leaseMs: 5000, durability: "normal" });
    await go();
    while ((await store.list({ due: true, limit: 1 })).items.length > 0) {
      await store.sweep({ concurrency: ${CONCURRENCY} });
      await new Promise((resolve) => setTimeout(resolve, 200));
    }
    await store.close(); say("done");`;
    const [victim, ...survivors] = [0, 1, 2].map(() =>
      runChild(sweeper, { database: database.address, url: server.url }),
    );
    for (const child of [victim, ...survivors]) await child.heard();
    for (const child of [victim, ...survivors]) child.go();
    await expect
      .poll(() => api.billed.summaries, { timeout: 30_000 + FLEET * 30 })
      .toBeGreaterThan(FLEET / 2);
    await victim.kill();
    await Promise.all(survivors.map((child) => child.heard()));

    const applied = await sql("select conversation_id from tidemark_compactions where status = 'applied'");
    expect([applied.length, new Set(applied.map((row) => row.conversation_id)).size]).toEqual([FLEET, FLEET]);
    const [recorded] = await store.usage({ by: [] });
    const lost = api.billed.summaries - recorded.calls;
    expect(lost).toBeGreaterThanOrEqual(0);
    expect(lost).toBeLessThanOrEqual(CONCURRENCY);
    // Every conversation is the same size, so the tokens must agree call for call.
    expect(recorded.inputTokens / recorded.calls).toBe(api.billed.inputTokens / api.billed.summaries);
  },
);

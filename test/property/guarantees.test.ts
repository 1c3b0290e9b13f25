import fc from "fast-check";
import { expect, test } from "vitest";
import { ACTIONS, step } from "./steps.ts";
import { World } from "./world.ts";

const STEPS_PER_RUN = 50;
const steps = Number(process.env.TIDEMARK_TEST_STEPS ?? 2000);
const seed = Number(process.env.TIDEMARK_TEST_SEED ?? 1);

test(
  `the guarantees hold after each of ${steps} or more random steps`,
  { timeout: 60_000 + steps * 100 },
  async () => {
    const history = fc.array(step, { maxLength: 2 * STEPS_PER_RUN, size: "max" });
    const tightWindow = fc.constantFrom(false, false, false, true);

    let taken = 0;
    await fc.assert(
      fc.asyncProperty(tightWindow, history, async (tight, plan) => {
        const world = new World(tight);
        await world.start();
        try {
          for (const [name, side, choice] of plan) {
            await ACTIONS[name](world, side, choice);
            await world.check();
            taken++;
          }
          // No conversation is beyond repair: whatever happened, it can still be compacted and go on.
          for (const name of ["releaseSummary", "send", "work", "compact", "send"]) {
            await ACTIONS[name](world, 0, 0);
          }
          await world.check();
          expect(await world.rig.sql("select id from tidemark_turns where finished_at is null")).toEqual([]);
          expect(await world.rig.sql("select up_to from tidemark_stream_events")).toEqual([]);
          expect((await world.stores[0].check()).problems).toEqual([]);
        } finally {
          await world.rig.dispose();
        }
      }),
      {
        seed,
        numRuns: Math.ceil((1.25 * steps) / STEPS_PER_RUN),
        unbiased: true,
        endOnFailure: process.env.TIDEMARK_TEST_STEPS !== undefined,
      },
    );
    expect(taken).toBeGreaterThanOrEqual(steps);
  },
);

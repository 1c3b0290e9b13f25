// Uses more and more conversations in one store, in a process whose memory holds nothing else.
import assert from "node:assert/strict";
import { openStore } from "tidemark";
import { closing } from "../harness/closing.mjs";
import { peakRssMB } from "../harness/report.mjs";
import { serve } from "../harness/workers.mjs";
import { prose } from "../workloads/content.mjs";

const AT_ONCE = 100;

async function use(store, n) {
  const chat = store.conversation(`chat-${n}`);
  // Text of its own, or conversations would share their strings and seem to cost nothing.
  await chat.append([prose(n * 2), prose(n * 2 + 1)]);
  assert.equal((await chat.messages()).length, 2);
}

serve({
  grow: ({ location, populations }) =>
    closing(openStore({ database: location, durability: "normal" }), async (store) => {
      const readings = [];
      let used = 0;
      for (const population of populations) {
        while (used < population) {
          await Promise.all(Array.from({ length: AT_ONCE }, () => use(store, used++)));
        }
        globalThis.gc();
        readings.push({ population, heapMB: process.memoryUsage().heapUsed / 1e6, peakRssMB: peakRssMB() });
      }
      return readings;
    }),
});

// Sweeps a database once, in a process whose heap holds nothing else.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { openStore } from "tidemark";
import { closing } from "../harness/closing.mjs";
import { serve } from "../harness/workers.mjs";
import { summarizingClient } from "../workloads/canned-replies.mjs";

serve({
  sweep: ({ location, count, summaryMs, concurrency }) =>
    closing(
      openStore({ database: location, client: summarizingClient(() => sleep(summaryMs)) }),
      async (store) => {
        let heapMB;
        function onProgress(_, { applied }) {
          if (summaryMs > 0 || applied !== count - concurrency) return;
          globalThis.gc();
          heapMB = process.memoryUsage().heapUsed / 1e6;
        }
        const start = performance.now();
        const { applied } = await store.sweep({ concurrency, onProgress });
        const ms = performance.now() - start;
        assert.equal(applied, count);
        return { ms, heapMB };
      },
    ),
});

// Runs turns: those that it is told to stream, or those in the queue.
import { setTimeout as sleep } from "node:timers/promises";
import { openStore } from "tidemark";
import { peakRssMB } from "../harness/report.mjs";
import { cpuMicros, watchStalls } from "../harness/timing.mjs";
import { serve } from "../harness/workers.mjs";
import { PARAMS } from "../workloads/canned-replies.mjs";
import { clientAt, readText } from "../workloads/streaming.mjs";

let store;
let replies;
let stopWatching;

serve({
  async open({ location, baseURL }) {
    store = await openStore({ database: location, client: clientAt(baseURL), params: PARAMS });
    store.on("error", ({ error }) => {
      console.error(error);
      process.exit(1);
    });
  },
  /** Starts a stream in each conversation, evenly over `rampMs`, and answers when all are accepted. */
  async start({ ids, rampMs = 0 }) {
    stopWatching = watchStalls();
    replies = [];
    const starts = ids.map(async (id, index) => {
      await sleep((rampMs * index) / ids.length);
      const stream = store.conversation(id).stream("Go on.");
      replies[index] = readText(stream.events());
      await stream.started();
    });
    await Promise.all(starts);
  },
  finish: async () => ({ texts: await Promise.all(replies), stall: stopWatching() }),
  work: () => void store.work(),
  workOnce: () => store.workOnce(),
  cpuMicros,
  peakRssMB,
  close: () => store.close(),
});

// Follows turns that another process is streaming from the paced API.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { openStore } from "tidemark";
import { peakRssMB } from "../harness/report.mjs";
import { cpuMicros, sharedNow, watchStalls } from "../harness/timing.mjs";
import { serve } from "../harness/workers.mjs";
import { sendingTimes } from "../workloads/paced-api.mjs";
import { textOfEvent } from "../workloads/streaming.mjs";

let store;

async function follow(id) {
  const askedAt = sharedNow();
  const stream = await store.conversation(id).follow();
  assert.ok(stream, "The reply had ended before its follower came.");
  const lags = [];
  let firstAt;
  let text = "";
  for await (const event of stream.events()) {
    const piece = textOfEvent(event);
    if (!piece) continue;
    const now = sharedNow();
    firstAt ??= now;
    text += piece;
    // What was sent before the first delta came is catching up, and not lag.
    for (const sentAt of sendingTimes(piece)) if (sentAt >= firstAt) lags.push(now - sentAt);
  }
  return { firstMs: firstAt - askedAt, lags, text };
}

serve({
  async open({ location }) {
    store = await openStore({ database: location });
  },
  /** Joins the conversations evenly over `rampMs`, and answers when all have ended. */
  async follow({ ids, rampMs = 0 }) {
    const stopWatching = watchStalls();
    const joining = ids.map((id, index) => sleep((rampMs * index) / ids.length).then(() => follow(id)));
    return { followed: await Promise.all(joining), stall: stopWatching() };
  },
  cpuMicros,
  peakRssMB,
  close: () => store.close(),
});

// The runner or the follower of one contender. It makes the bytes of each response, and reads them only later.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { cpuMicros, sharedNow } from "../../harness/timing.mjs";
import { serve } from "../../harness/workers.mjs";
import { sendingTimes } from "../../workloads/paced-api.mjs";

const textOfChunk = (chunk) => (chunk.type === "text-delta" ? chunk.delta : "");
const encoder = new TextEncoder();
let contender;
let responses;

async function drain(id, body) {
  const chunks = [];
  for await (const chunk of body) {
    chunks.push({ at: sharedNow(), bytes: typeof chunk === "string" ? encoder.encode(chunk) : chunk });
  }
  return { id, chunks };
}

async function decode({ id, chunks }) {
  const pieces = chunks.flatMap(({ at, bytes }) =>
    [
      ...Buffer.from(bytes)
        .toString()
        .matchAll(/^data: (\{.*)$/gm),
    ].map(([, json]) => ({
      at,
      text: textOfChunk(JSON.parse(json)),
    })),
  );
  const text = pieces.map((piece) => piece.text).join("");
  if (contender.stored) assert.equal(text, await contender.stored(id));
  return { text, lags: pieces.flatMap(({ at, text }) => sendingTimes(text).map((sentAt) => at - sentAt)) };
}

serve({
  async open({ module, ...input }) {
    contender = await (await import(module)).open(input);
  },
  /** `role` is "runAlone", "run" or "follow". They start evenly over `rampMs`, and it answers when all have begun. */
  async begin({ role, ids, rampMs }) {
    responses = [];
    const beginning = ids.map(async (id, index) => {
      await sleep((rampMs * index) / ids.length);
      responses[index] = drain(id, await contender[role](id));
    });
    await Promise.all(beginning);
  },
  async end() {
    await Promise.all(responses);
  },
  read: async () => Promise.all((await Promise.all(responses)).map(decode)),
  cpuMicros,
  async close() {
    await contender.close();
  },
});

// Reads streams in one way only, so that no other's heap or compiled code weighs on it.
import assert from "node:assert/strict";
import { closing } from "../harness/closing.mjs";
import { cpuMicros } from "../harness/timing.mjs";
import { serve } from "../harness/workers.mjs";
import { PARAMS } from "../workloads/canned-replies.mjs";
import { sendingTimes } from "../workloads/paced-api.mjs";
import { clientAt, readText, storedReply } from "../workloads/streaming.mjs";

const QUESTION = "Go on.";

async function measure({ replies, deltas }, open) {
  const texts = [];
  const before = cpuMicros();
  for (let n = 0; n < replies; n++) texts.push(await readText(await open(`chat-${n}`)));
  const perDelta = (cpuMicros() - before) / (replies * deltas);
  for (const text of texts) assert.equal(sendingTimes(text).length, deltas);
  return { perDelta, texts };
}

// Each job gives the microseconds of CPU for a delta.
serve({
  async store({ module, withEvents, location, baseURL, ...size }) {
    const { openStore } = await import(module);
    const opening = openStore({ database: location, client: clientAt(baseURL), params: PARAMS });
    return closing(opening, async (store) => {
      const { perDelta, texts } = await measure(size, (id) => {
        const stream = store.conversation(id).stream(QUESTION);
        return withEvents ? stream.events() : stream;
      });
      for (const [n, text] of texts.entries()) {
        assert.equal(await storedReply(store.conversation(`chat-${n}`)), text);
      }
      return perDelta;
    });
  },
  async sdk({ baseURL, ...size }) {
    const client = clientAt(baseURL);
    const request = { ...PARAMS, messages: [{ role: "user", content: QUESTION }], stream: true };
    return (await measure(size, () => client.beta.messages.create(request))).perDelta;
  },
});

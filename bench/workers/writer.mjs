// One of several processes that append to the same file as fast as they can.
import { setImmediate as yieldToEventLoop } from "node:timers/promises";
import { watchStalls } from "../harness/timing.mjs";
import { serve } from "../harness/workers.mjs";
import { STORES } from "../stores/index.mjs";
import { history } from "../workloads/content.mjs";
import { assertLength } from "../workloads/operations.mjs";

const MESSAGES = history(2);
// The run is about the lock, so no conversation grows long enough for its length to matter.
const CONVERSATION_LENGTH = 200;

let store;
let conversations;

async function appendOne() {
  if ((conversations.at(-1)?.length ?? CONVERSATION_LENGTH) === CONVERSATION_LENGTH) {
    conversations.push({ handle: await store.create([]), length: 0 });
  }
  const conversation = conversations.at(-1);
  await store.append(conversation.handle, MESSAGES[conversation.length % 2]);
  conversation.length++;
}

serve({
  async open({ name, location }) {
    store = await STORES[name](location, "full");
    conversations = [];
  },
  async write({ durationMs }) {
    const tally = { writes: 0, busyErrors: 0 };
    const stopWatching = watchStalls();
    for (const end = performance.now() + durationMs; performance.now() < end; await yieldToEventLoop()) {
      try {
        await appendOne();
        tally.writes++;
      } catch (error) {
        if (!/busy/i.test(error.code)) throw error;
        tally.busyErrors++;
      }
    }
    return { ...tally, stall: stopWatching() };
  },
  async checkAndClose() {
    for (const { handle, length } of conversations) await assertLength(store, handle, length);
    await store.close();
  },
});

// The operations on which stores are compared. `open()` gives a store on the same database each time:
//
//   create(messages) -> handle   a new conversation that holds them
//   append(handle, message)      one message in one commit
//   load(handle) -> array        the whole history, oldest first
//   close()
//   turn?(handle, user, reply)   replaces append, load, append where a store has its own idiom
import assert from "node:assert/strict";
import { closing } from "../harness/closing.mjs";
import { Stopwatch } from "../harness/timing.mjs";
import { history, prose } from "./content.mjs";

export const SIZES = [20, 200, 2000];

/** Each takes `open` and `{ size, samples, content? }`, and returns a `Stopwatch`. */
export const OPERATIONS = {
  append: onWarmConversation({ adds: 1, run: (store, handle, next) => store.append(handle, next) }),
  "cold load": coldLoad,
  "warm load": onWarmConversation({ adds: 0, run: (store, handle) => store.load(handle) }),
  turn: onWarmConversation({ adds: 2, run: turn }),
};

/** Runs every operation often enough for V8 to optimize it, which one round of a few samples does not. */
export async function warmUp(open, { samples }) {
  await OPERATIONS.turn(open, { size: 200, samples });
  await OPERATIONS["cold load"](open, { size: 20, samples: samples / 10 });
}

/** Holds one conversation, turn by turn, and returns the bytes of JSON in its messages. */
export function converse(open, { turns, content = prose }) {
  return closing(open(), async (store) => {
    const messages = history(turns * 2, content);
    const handle = await store.create([]);
    for (let n = 0; n < messages.length; n += 2) await turn(store, handle, messages[n], messages[n + 1]);
    await assertLength(store, handle, messages.length);
    return Buffer.byteLength(JSON.stringify(messages));
  });
}

async function turn(store, handle, user, reply) {
  if (store.turn) return store.turn(handle, user, reply);
  await store.append(handle, user);
  const loaded = await store.load(handle);
  await store.append(handle, reply);
  return loaded;
}

/** A conversation is replaced once it has grown by a tenth, so that it stays near the size it is named for. */
function onWarmConversation({ adds, run }) {
  return (open, { size, samples, content = prose }) =>
    closing(open(), async (store) => {
      const stopwatch = new Stopwatch();
      const seed = history(size, content);
      while (stopwatch.times.length < samples) {
        const handle = await store.create(seed);
        await assertLength(store, handle, size);
        let length = size;
        for (; length < size + size / 10 && stopwatch.times.length < samples; length += adds) {
          const [next, afterNext] = [content(length), content(length + 1)];
          await stopwatch.time(() => run(store, handle, next, afterNext));
        }
        await assertLength(store, handle, length);
      }
      return stopwatch;
    });
}

/** Loads each conversation once, in a store that has never seen it. The file is in the system's cache. */
async function coldLoad(open, { size, samples, content = prose }) {
  const seed = history(size, content);
  const [first, ...handles] = await closing(open(), async (store) => {
    const created = [await store.create(seed.slice(0, 2))];
    while (created.length <= samples) created.push(await store.create(seed));
    return created;
  });
  return closing(open(), async (store) => {
    // Connecting and preparing statements belong to opening the store, not to a load.
    await assertLength(store, first, 2);
    const stopwatch = new Stopwatch();
    for (const handle of handles) assert.equal((await stopwatch.time(() => store.load(handle))).length, size);
    return stopwatch;
  });
}

export async function assertLength(store, handle, expected) {
  assert.equal((await store.load(handle)).length, expected);
}

import assert from "node:assert/strict";
import { openStore } from "tidemark";
import { closing } from "../../harness/closing.mjs";
import { withWorker } from "../../harness/workers.mjs";
import { PARAMS } from "../../workloads/canned-replies.mjs";
import { sendingTimes, startPacedApi } from "../../workloads/paced-api.mjs";
import { storedReply } from "../../workloads/streaming.mjs";

/** Calls `work({ api, store, runner, follower })`. All share a new database, and only `store` is in this process. */
export const withProcesses = (dialect, reply, work) =>
  closing(startPacedApi(), (api) =>
    dialect.withDatabase(({ location }) => {
      const input = { location, baseURL: api.urlFor(reply) };
      return closing(openStore({ database: location, params: PARAMS }), (store) =>
        withOpen("runner", input, (runner) =>
          withOpen("follower", input, (follower) => work({ api, store, runner, follower })),
        ),
      );
    }),
  );

/** Asserts that a conversation ends with a whole reply, and that its readers got just that. */
export async function assertStored(chat, deltas, ...texts) {
  const stored = await storedReply(chat);
  assert.equal(sendingTimes(stored).length, deltas);
  for (const text of texts) assert.equal(text, stored);
}

const withOpen = (name, input, work) =>
  withWorker(new URL(`../../workers/${name}.mjs`, import.meta.url), async (worker) => {
    await worker.call("open", input);
    const result = await work(worker);
    await worker.call("close");
    return result;
  });

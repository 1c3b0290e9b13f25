import { startWorker } from "../harness/workers.mjs";

/** Deltas a second. */
export const MODEL_PACE = 50;

/** Starts the paced API in another process, so that its work is not counted as the client's. */
export async function startPacedApi(options) {
  const worker = await startWorker(new URL("../workers/paced-api.mjs", import.meta.url), options);
  const url = await worker.call("listen");
  return {
    /** The base URL for replies of this many deltas. Without a pace they come all at once. */
    urlFor: ({ deltas, perSecond = Infinity }) => `${url}/${deltas}/${perSecond}`,
    /** When each request came, one a call, by `sharedNow`. It waits for one if it must. */
    nextArrival: () => worker.call("nextArrival"),
    /** The most replies that were streaming at one time. */
    mostOpen: () => worker.call("mostOpen"),
    close: () => worker.stop(),
  };
}

/** When each delta in this API's text was sent, by `sharedNow`. */
export const sendingTimes = (text) => text.split(" ").filter(Boolean).map(Number);

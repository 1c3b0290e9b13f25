import Anthropic from "@anthropic-ai/sdk";
import { startWorker } from "../harness/workers.mjs";

/** Starts the canned API in another process, so that its work is not counted as the client's. */
export async function startLoopbackApi({ summaryMs = 0 } = {}) {
  const worker = await startWorker(new URL("../workers/canned-api.mjs", import.meta.url));
  const url = await worker.call("listen", { summaryMs });
  return {
    /** A real SDK client for one of the server's routes. */
    client: (route) => new Anthropic({ apiKey: "dummy-key", baseURL: `${url}/${route}`, maxRetries: 0 }),
    /** `{ requests, smallestBody }` since the last call. */
    takeTraffic: () => worker.call("takeTraffic"),
    close: () => worker.stop(),
  };
}

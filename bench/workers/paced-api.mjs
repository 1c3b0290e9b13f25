// Streams replies at the length and pace that the base URL names. Each delta is one word: the time it was sent.
import { EventEmitter, on, once } from "node:events";
import { createServer } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { sharedNow } from "../harness/timing.mjs";
import { serve } from "../harness/workers.mjs";
import { aroundDeltas, textDelta, textReply } from "../workloads/canned-replies.mjs";

const requests = new EventEmitter();
const arrivals = on(requests, "arrival");
let open = 0;
let mostOpen = 0;

const stampedDelta = () => textDelta(`${sharedNow().toFixed(1)} `);

async function answer(request, response) {
  await request.toArray();
  const start = sharedNow();
  requests.emit("arrival", start);
  mostOpen = Math.max(mostOpen, ++open);
  const [deltas, perSecond] = request.url.split("/").slice(1).map(Number);
  const { opening, ending } = aroundDeltas(textReply(1000));
  response.writeHead(200, { "content-type": "text/event-stream" }).write(opening);
  if (perSecond === Infinity) response.write(stampedDelta().repeat(deltas));
  else {
    for (let sent = 1; sent <= deltas; sent++) {
      await sleep(Math.max(0, start + (sent * 1000) / perSecond - sharedNow()));
      response.write(stampedDelta());
    }
  }
  response.end(ending);
  open--;
}

serve({
  async listen() {
    const server = createServer(
      { keepAliveTimeout: 0 },
      (request, response) => void answer(request, response),
    );
    await once(server.listen({ port: 0, host: "127.0.0.1", backlog: 4096 }), "listening");
    return `http://127.0.0.1:${server.address().port}`;
  },
  nextArrival: async () => (await arrivals.next()).value[0],
  mostOpen: () => mostOpen,
});

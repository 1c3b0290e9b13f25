// Drains each request and answers from a can. It parses nothing, so the client's base URL picks the answer.
import { once } from "node:events";
import { createServer } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { serve } from "../harness/workers.mjs";
import { summaryReply, textReply, toEventStream, toolReply } from "../workloads/canned-replies.mjs";

const json = (reply) => ({ type: "application/json", body: JSON.stringify(reply) });
const events = (reply) => ({ type: "text/event-stream", body: toEventStream(reply) });
const noTraffic = () => ({ requests: 0, smallestBody: Infinity });

let traffic = noTraffic();
let toolRequests = 0;
let summaryMs;

const ROUTES = {
  text: (tokens) => json(textReply(tokens)),
  stream: (tokens) => events(textReply(tokens)),
  tool: (tokens) => json(toolRequests++ % 2 ? textReply(tokens) : toolReply(tokens)),
  async compacting(tokens, chunks) {
    if (!Buffer.concat(chunks).includes('"compaction":{')) return json(textReply(tokens));
    await sleep(summaryMs);
    return events(summaryReply(tokens));
  },
};

async function answer(request, response) {
  const chunks = await request.toArray();
  const bytes = chunks.reduce((total, chunk) => total + chunk.length, 0);
  traffic = { requests: traffic.requests + 1, smallestBody: Math.min(traffic.smallestBody, bytes) };
  const { type, body } = await ROUTES[request.url.split("/")[1]](Math.ceil(bytes / 4), chunks);
  response.writeHead(200, { "content-type": type }).end(body);
}

serve({
  async listen(options) {
    summaryMs = options.summaryMs;
    // An idle connection that closed just as it was reused would fail a client that has no retries.
    const server = createServer(
      { keepAliveTimeout: 0 },
      (request, response) => void answer(request, response),
    );
    await once(server.listen(0, "127.0.0.1"), "listening");
    return `http://127.0.0.1:${server.address().port}`;
  },
  takeTraffic() {
    const taken = traffic;
    traffic = noTraffic();
    return taken;
  },
});

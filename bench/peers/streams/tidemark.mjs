import Anthropic from "@anthropic-ai/sdk";
import { openStore } from "tidemark";
import { PARAMS } from "../../workloads/canned-replies.mjs";
import { storedReply, textOfEvent } from "../../workloads/streaming.mjs";

const encoder = new TextEncoder();

export async function open({ location, baseURL }) {
  const client = new Anthropic({ apiKey: "dummy-key", baseURL, maxRetries: 0 });
  const store = await openStore({ database: location, client, params: PARAMS });
  return {
    async run(id) {
      const stream = store.conversation(id).stream("Go on.");
      await stream.started();
      return toBody(stream);
    },
    follow: async (id) => toBody(await store.conversation(id).follow()),
    textOfEvent,
    stored: (id) => storedReply(store.conversation(id)),
    close: () => store.close(),
  };
}

function toBody(stream) {
  const events = stream.events();
  const body = new ReadableStream({
    async pull(controller) {
      const { done, value } = await events.next();
      if (done) return controller.close();
      const { cursor, ...event } = value;
      controller.enqueue(encoder.encode(`id: ${cursor}\ndata: ${JSON.stringify(event)}\n\n`));
    },
  });
  return new Response(body, { headers: { "content-type": "text/event-stream" } }).body;
}

// A scripted stand-in for Claude, so that the app needs no key. Leave it behind when you copy the app.
import { setTimeout as sleep } from "node:timers/promises";
import Anthropic from "@anthropic-ai/sdk";
import { createFakeApi, type FakeFailure, type FakeReply, type FakeRequest } from "tidemark/testing";

const MS_PER_WORD = 45;
const STORY = [
  "The keeper of the tide mill made tea twice a day, when the water turned. She had no clock. She had a post in the mud, and on the post a line of weed that showed how far the sea had come.",
  "One winter a surveyor came to measure the estuary. He filled a notebook with every wave, and then another, until his bag was too heavy to carry across the flats. The keeper poured him a cup and pointed at the post.",
  "“That remembers all that I need,” she said. “Keep your notebooks in the loft, by all means. But take only the mark with you.”",
  "He left the next morning with a single page. The notebooks are in the loft still, every one of them, in case anybody should ask about a wave.",
].join("\n\n");

export function fakeClient() {
  const api = createFakeApi({ respond, record: false });
  return new Anthropic({
    apiKey: "dummy-key",
    authToken: null,
    maxRetries: 0,
    fetch: async (url, init) => wordByWord(await api.fetch(url, init), init?.signal ?? undefined),
  });
}

let failedLastTime = false;

function respond({ kind, body }: FakeRequest): FakeReply | FakeFailure | undefined {
  if (kind === "summary") return undefined;
  const content = body.messages.findLast(({ role }) => role === "user")?.content ?? [];
  const blocks = typeof content === "string" ? [{ type: "text", text: content } as const] : content;
  const last = blocks.at(-1);

  if (last?.type === "tool_result") {
    if (last.is_error) return reply("The call did not go through.", "All right, I have left it there.");
    return JSON.stringify(last.content).includes("Refunded")
      ? reply("The refund went through.", "Done. The money will be back on your card in three days.")
      : reply("A damaged box deserves a refund.", "It was damaged on the way. Say “refund it” if you like.");
  }
  if (blocks.some(({ type }) => type === "image" || type === "document")) {
    return reply("There is a file.", "I have your file. Only the real Claude can read it, though.");
  }
  const text = last?.type === "text" ? last.text : "";
  const input = { order: Number(/\d+/.exec(text)?.[0] ?? 1042) };
  if (/refund/i.test(text)) {
    return reply("This moves money.", "I can do that, if you approve.", { name: "refund_order", input });
  }
  if (/order|track/i.test(text)) {
    return reply("The courier will know.", "Let me look.", { name: "track_order", input });
  }
  if (/story/i.test(text)) return reply("A long one leaves time to reload the page, or to stop me.", STORY);
  if (/error|fail/i.test(text)) {
    failedLastTime = !failedLastTime;
    return failedLastTime ? { status: 529 } : reply("This is the retry.", "That time it worked.");
  }
  return reply(
    "My script has nothing for this, so I will say what it does have.",
    "I am only a script, but the rest is real. Try “Refund order 1042” to approve a tool, or ask for a story and reload the page while I tell it.",
  );
}

function reply(thinking: string, text: string, call?: { name: string; input: unknown }): FakeReply {
  return [
    { type: "thinking", thinking },
    { type: "text", text },
    ...(call ? [{ type: "tool_use", ...call }] : []),
  ];
}

/** The fake sends a whole reply at once. This slows it to the pace of a model. */
async function wordByWord(response: Response, signal: AbortSignal | undefined) {
  if (!response.headers.get("content-type")?.includes("event-stream")) return response;
  const events = [...(await response.text()).matchAll(/^data: (.+)$/gm)].map(([, data]) => JSON.parse(data));
  const pieces = events.flatMap((event) => {
    const field = ["text", "thinking"].find((name) => event.delta?.[name]);
    if (!field) return [event];
    const words: string[] = event.delta[field].split(/(?=\s)/);
    return words.map((word) => ({ ...event, delta: { ...event.delta, [field]: word } }));
  });
  const body = new ReadableStream({
    async pull(controller) {
      const event = pieces.shift();
      if (!event) return controller.close();
      if (event.delta) await sleep(MS_PER_WORD, undefined, { signal });
      controller.enqueue(Buffer.from(`event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`));
    },
  });
  return new Response(body, response);
}

// The least that a server on Anthropic's SDK can do: read the events, and write each text delta as a chunk.
import Anthropic from "@anthropic-ai/sdk";
import { PARAMS } from "../../workloads/canned-replies.mjs";

export const sdkClient = (baseURL) => new Anthropic({ apiKey: "dummy-key", baseURL, maxRetries: 0 });

export async function open({ baseURL }) {
  const client = sdkClient(baseURL);
  return {
    async *runAlone() {
      const request = { ...PARAMS, messages: [{ role: "user", content: "Go on." }], stream: true };
      for await (const { type, delta } of await client.beta.messages.create(request)) {
        if (type === "content_block_delta") {
          yield `data: ${JSON.stringify({ type: "text-delta", delta: delta.text })}\n\n`;
        }
      }
    },
    close() {},
  };
}

import Anthropic from "@anthropic-ai/sdk";

export const clientAt = (baseURL) => new Anthropic({ apiKey: "dummy-key", baseURL, maxRetries: 0 });

export const textOfEvent = (event) => (event.type === "content_block_delta" ? event.delta.text : "");

/** Reads a stream to its end, as an application would. */
export async function readText(events) {
  let text = "";
  for await (const event of events) text += textOfEvent(event);
  return text;
}

export const storedReply = async (chat) => (await chat.messages()).at(-1).content[0].text;

// Answers of the Messages API that cost nothing to make. The strict fake takes longer than what we measure.
import { randomUUID } from "node:crypto";
import Anthropic from "@anthropic-ai/sdk";
import { textAt } from "./content.mjs";

export const PARAMS = { model: "claude-opus-5-6", max_tokens: 1024 };
export const REPLY_TEXT = textAt(1);

const DELTA_LENGTH = 50;

export const textReply = (inputTokens) => reply({ type: "text", text: REPLY_TEXT }, "end_turn", inputTokens);

export function toolReply(inputTokens) {
  const call = { type: "tool_use", id: `toolu_${randomUUID()}`, name: "look_up", input: { order: 7 } };
  return reply(call, "tool_use", inputTokens);
}

export function summaryReply(inputTokens) {
  const block = { type: "compaction", content: REPLY_TEXT, signature: randomUUID() };
  return reply(block, "compaction", inputTokens);
}

/** A reply as server-sent events. Text comes in pieces, and a summary whole. */
export function toEventStream(reply) {
  const [block] = reply.content;
  const pieces = block.type === "text" ? block.text.match(new RegExp(`.{1,${DELTA_LENGTH}}`, "gs")) : [];
  const { opening, ending } = aroundDeltas(reply);
  return opening + pieces.map(textDelta).join("") + ending;
}

/** The server-sent events that come before a reply's text, and after it. */
export function aroundDeltas({ content: [block], stop_reason, ...message }) {
  const content_block = block.type === "text" ? { ...block, text: "" } : block;
  const opening = [
    { type: "message_start", message: { ...message, content: [], stop_reason: null } },
    { type: "content_block_start", index: 0, content_block },
  ];
  const ending = [
    { type: "content_block_stop", index: 0 },
    { type: "message_delta", delta: { stop_reason, stop_sequence: null }, usage: message.usage },
    { type: "message_stop" },
  ];
  return { opening: opening.map(frame).join(""), ending: ending.map(frame).join("") };
}

export const textDelta = (text) =>
  frame({ type: "content_block_delta", index: 0, delta: { type: "text_delta", text } });

const frame = (event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`;

/** A client that opens no socket, and streams `replyTo(body)` once `beforeAnswer` is done. */
function cannedClient(replyTo, beforeAnswer = async () => {}) {
  async function fetch(_url, { body }) {
    const response = new Response(toEventStream(replyTo(body)), {
      headers: { "content-type": "text/event-stream" },
    });
    await beforeAnswer();
    return response;
  }
  return new Anthropic({ apiKey: "dummy-key", baseURL: "http://canned.invalid", maxRetries: 0, fetch });
}

export const answeringClient = () =>
  cannedClient((body) => (body.includes('"compaction":{') ? summaryReply(1000) : textReply(1000)));

export const summarizingClient = (beforeAnswer) => cannedClient(() => summaryReply(1000), beforeAnswer);

function reply(block, stop_reason, input_tokens) {
  return {
    id: `msg_${randomUUID()}`,
    type: "message",
    role: "assistant",
    model: PARAMS.model,
    content: [block],
    stop_reason,
    stop_sequence: null,
    usage: { input_tokens, output_tokens: 250 },
  };
}

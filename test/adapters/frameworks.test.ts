import { createAnthropic } from "@ai-sdk/anthropic";
import { ChatAnthropic } from "@langchain/anthropic";
import { HumanMessage, ToolMessage } from "@langchain/core/messages";
import { Agent } from "@mastra/core/agent";
import { InMemoryStore } from "@mastra/core/storage";
import { createTool } from "@mastra/core/tools";
import { Memory } from "@mastra/memory";
import { generateText, stepCountIs, streamText, tool } from "ai";
import type { Conversation } from "tidemark";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { blockTypes, call, filler, markers, range, text } from "../support/messages.ts";
import { setup } from "../support/setup.ts";

const MODEL = "claude-opus-5-5";
const BASE_URL = "http://fake.invalid/v1";
const inputSchema = z.object({ order: z.number(), note: z.string() });
const OUTPUT = { status: "shipped", items: [1, 2] };

/** Returns a function that says one thing through the framework's own loop, and resolves to the answer. */
type Framework = (chat: Conversation, streams: boolean) => (input: string) => Promise<string>;

const modelOf = (chat: Conversation) =>
  createAnthropic({ apiKey: "unused", baseURL: BASE_URL, fetch: chat.fetch() })(MODEL);

const FRAMEWORKS: Record<string, Framework> = {
  "the AI SDK"(chat, streams) {
    const messages: any[] = [];
    const tools = { lookup: tool({ inputSchema, execute: async () => OUTPUT }) };
    const providerOptions = { anthropic: { thinking: { type: "adaptive" } } };
    return async (content) => {
      messages.push({ role: "user", content });
      const options = {
        model: modelOf(chat),
        system: "Be brief.",
        messages,
        tools,
        stopWhen: stepCountIs(5),
        providerOptions,
      };
      const result = streams ? streamText(options) : await generateText(options);
      messages.push(...(await result.response).messages);
      return result.text;
    };
  },

  LangChain(chat, streams) {
    const messages: any[] = [];
    const model = new ChatAnthropic({
      model: MODEL,
      apiKey: "unused",
      maxTokens: 1024,
      streaming: streams,
      thinking: { type: "adaptive" },
      clientOptions: { baseURL: "http://fake.invalid", fetch: chat.fetch() },
    }).bindTools([{ name: "lookup", schema: inputSchema }]);
    return async (content) => {
      messages.push(new HumanMessage(content));
      for (;;) {
        const reply = await model.invoke(messages);
        messages.push(
          reply,
          ...reply.tool_calls!.map(({ id }) => new ToolMessage(JSON.stringify(OUTPUT), id!)),
        );
        if (reply.tool_calls!.length === 0) return reply.text;
      }
    };
  },

  "Mastra, with its window of the latest messages"(chat, streams) {
    const agent = new Agent({
      id: "support",
      name: "Support",
      instructions: "Be brief.",
      model: modelOf(chat),
      maxRetries: 2,
      tools: {
        lookup: createTool({
          id: "lookup",
          description: "Finds an order.",
          inputSchema,
          execute: async () => OUTPUT,
        }),
      },
      memory: new Memory({ storage: new InMemoryStore(), options: { lastMessages: 5 } }),
    });
    const options = { memory: { thread: "chat", resource: "user" } };
    return async (content) =>
      (await (streams ? agent.stream(content, options) : agent.generate(content, options))).text;
  },
};

describe.each(Object.entries(FRAMEWORKS))("%s", (_, framework) => {
  test.each([true, false])(
    "keeps its loop through tools, its own retry and compactions (streamed: %s)",
    async (streams) => {
      const { chat, store, api, turns } = await setup({ params: undefined, compaction: { atTokens: 1200 } });
      const say = framework(chat, streams);
      const lookup = () => call(undefined, "lookup", { order: 7, note: "a  b" });
      for (const round of range(0, 7)) {
        const [question, looking, answer] = range(3 * round + 1, 3 * round + 3);
        if (round === 3) api.fail({ status: 529, retryAfter: 0.01 }, { kind: "turn" });
        api.reply([text(`#${looking}`), lookup(), lookup()], `#${answer} ${filler(200)}`);
        expect(await say(`#${question}`)).toContain(`#${answer}`);
        await store.idle();
      }

      expect(markers(await chat.transcript({ include: ["rewound"] }))).toEqual(range(1, 24));
      const { messages } = turns().at(-1)!.body;
      expect(blockTypes(messages)[0]).toBe("compaction");
      expect(markers(api.expand(messages))).toEqual(range(1, 23));
      expect((await chat.usage()).turns.calls).toBe(api.billed.turns);
      expect(api.billed.turns).toBe(16);
    },
  );
});

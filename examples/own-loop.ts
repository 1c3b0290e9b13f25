// An app that calls the API and runs its tools itself. Tidemark keeps the history, and compacts it meanwhile.
import type Anthropic from "@anthropic-ai/sdk";
import { openStore, type Conversation, type DatabaseSource, type ToolCall } from "tidemark";

const WORD_COUNT: Anthropic.Beta.BetaTool = {
  name: "word_count",
  description: "Counts the words in a text.",
  input_schema: { type: "object", properties: { text: { type: "string" } }, required: ["text"] },
};

function runTool({ id, input }: ToolCall): Anthropic.Beta.BetaToolResultBlockParam {
  const words = (input as { text: string }).text.match(/\S+/g) ?? [];
  return { type: "tool_result", tool_use_id: id, content: String(words.length) };
}

export async function openAssistant(client: Anthropic, database: DatabaseSource) {
  const store = await openStore({
    client, // used for summaries only
    database,
    params: { model: "claude-opus-5-5", max_tokens: 4096, tools: [WORD_COUNT] },
  });

  /** Tidemark does not see this call's errors, so they are handed to it: it may be able to make room. */
  async function nextReply(chat: Conversation) {
    for (;;) {
      try {
        return await client.beta.messages.create(await chat.buildRequest());
      } catch (error) {
        if (!(await chat.recover(error))) throw error;
      }
    }
  }

  async function ask(id: string, question: string) {
    const chat = store.conversation(id);
    await chat.append({ role: "user", content: question });

    for (;;) {
      const reply = await nextReply(chat);
      await chat.append(reply); // whole, so that its usage and stop reason are recorded

      const calls = await chat.pending();
      if (calls.length === 0) return reply;
      await chat.append({ role: "user", content: calls.map(runTool) });
    }
  }

  return { store, ask };
}

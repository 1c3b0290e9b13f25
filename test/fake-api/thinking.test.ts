import { createFakeApi } from "tidemark/testing";
import { describe, expect, test } from "vitest";
import {
  assistant,
  compact,
  COMPACTION,
  converse,
  expectAccepted,
  expectRefused,
  type Loose,
  result,
  send,
  system,
  text,
  THINKING,
  tool,
  user,
} from "./requests.ts";

const MISMATCH = "The block is bound to a different conversation";
const api = createFakeApi();
const history = await converse(api, [], ["One", "Two", "Three"]);

const resume = (messages: Loose[], overrides = {}) =>
  send(api, [...messages, user("Next")], { ...THINKING, ...overrides });

function withoutThinking(messages: Loose[], ...indexes: number[]): Loose[] {
  return messages.map((message, index) =>
    indexes.includes(index) ? assistant(message.content.slice(1)) : message,
  );
}

describe("prefix binding", () => {
  test("survives key order, cache markers, unreferenced deferred tools and a move to another fake", async () => {
    const marked = user([{ cache_control: { type: "ephemeral" }, text: "One", type: "text" }]);
    await expectAccepted(
      resume(history.with(0, marked), { tools: [tool("later", { defer_loading: true })] }),
    );
    await expectAccepted(send(createFakeApi(), [...history, user("Next")], THINKING));
  });

  test("breaks when the system prompt, the tools or an earlier message changes", async () => {
    await expectRefused(resume(history, { system: "New" }), MISMATCH);
    await expectRefused(resume(history, { tools: [tool("look")] }), MISMATCH);
    await expectRefused(resume(history.with(2, user("Edited"))), MISMATCH);
    await expectRefused(resume(history.slice(2)), MISMATCH);
  });

  test("is checked by newer and unknown models only", async () => {
    await expectAccepted(resume(history, { system: "New", model: "claude-opus-5" }));
    await expectRefused(resume(history, { system: "New", model: "claude-fable-5-1" }), MISMATCH);
    await expectRefused(resume(history, { system: "New", model: "claude-next" }), MISMATCH);
  });

  test("counts merged turns in its error", async () => {
    const messages = await converse(api, [user("Zero")], ["One"]);
    await expectRefused(resume(messages, { system: "New" }), "messages.1.content.0: Invalid `signature`");
  });

  test("drop_block drops what does not match, for one request at a time", async () => {
    const dropping = {
      betas: [COMPACTION, "thinking-binding-controls-2026-08-01"],
      thinking: { type: "adaptive", block_binding: { prefix_mismatch_behavior: "drop_block" } },
    };
    const edited = await converse(api, history.with(4, user("Edited")), ["Four"], dropping);

    expect((await resume(history, dropping)).input_transformations).toEqual([]);
    expect((await resume(edited, dropping)).input_transformations).toEqual([
      { type: "thinking_dropped", path: "messages.5.content.0", reason: "prefix_binding_mismatch" },
    ]);
    await expectRefused(resume(edited), MISMATCH);
  });

  test("refuses damaged, altered and trailing thinking with other errors", async () => {
    const [thinking, answer] = history[5].content;
    const altered = (change: object) => history.with(5, assistant([{ ...thinking, ...change }, answer]));

    await expectRefused(resume(altered({ signature: "AAAA" })), "Invalid `signature`");
    await expectRefused(resume(altered({ thinking: "Edited" })), "cannot be modified");
    await expectRefused(resume(history.with(5, assistant([thinking]))), "The final block");
  });
});

describe("the chain", () => {
  test("may lose its oldest, its newest or all of its blocks, but none from the middle", async () => {
    await expectAccepted(resume(withoutThinking(history, 1)));
    await expectAccepted(resume(withoutThinking(history, 5)));
    await expectAccepted(resume(withoutThinking(history, 1, 3, 5)));
    await expectRefused(resume(withoutThinking(history, 3)), MISMATCH);
  });

  test.each([1, 5])("does not take back a block removed from message %i", async (index) => {
    const continued = await converse(api, withoutThinking(history, index), ["Four"]);
    await expectAccepted(resume(continued));
    await expectRefused(resume(continued.with(index, history[index])), MISMATCH);
  });

  test("keeps adjacent blocks together", async () => {
    api.reply([{ type: "thinking", thinking: "" }, { type: "redacted_thinking" }, text("Done")]);
    const messages = await converse(api, [], ["One"]);
    await expectAccepted(resume(messages));
    await expectRefused(resume(withoutThinking(messages, 1)), MISMATCH);
  });

  test("needs the thinking of a turn whose tool call is open", async () => {
    api.reply([{ type: "tool_use", name: "look", input: {} }]);
    const messages = await converse(api, [], ["Look"]);
    messages.push(user([result(messages[1].content[1].id)]));

    await expectAccepted(send(api, messages, THINKING));
    await expectRefused(send(api, withoutThinking(messages, 1), THINKING), "while its tool call is open");
    await expectAccepted(resume([...withoutThinking(messages, 1), assistant("Seen")]));
  });
});

describe("thinking kept behind a block", () => {
  async function swap(messages: Loose[], cut: number, overrides = {}): Promise<Loose[]> {
    return [
      await compact(api, messages.slice(0, cut), { ...THINKING, ...overrides }),
      ...messages.slice(cut),
    ];
  }

  test.each([1, 2, 3, 4, 5])("holds after a cut at %i", async (cut) => {
    await expectAccepted(resume(await swap(history, cut)));
  });

  test("holds across several compactions", async () => {
    const once = await converse(api, await swap(history, 1), ["Four"]);
    await expectAccepted(resume(await swap(await swap(once, 3), 3)));
  });

  test("holds for a reply that was requested before the swap", async () => {
    const [summary] = await swap(history, 3);
    const late = await converse(api, history, ["Four"]);
    await expectAccepted(resume([summary, ...late.slice(3)]));
  });

  test("breaks when messages are skipped or repeated, or the block is left out", async () => {
    const [summary] = await swap(history, 3);
    await expectRefused(resume([summary, ...history.slice(5)]), MISMATCH);
    await expectRefused(resume([summary, ...history]), MISMATCH);
    await expectRefused(resume(history.slice(3)), MISMATCH);
  });

  test.each([user("Two"), system("Be brief")])(
    "breaks when a $role message follows a user cut",
    async (second) => {
      const opening = [user("One"), second];
      const messages = [...opening, assistant((await send(api, opening, THINKING)).content)];
      await expectAccepted(resume(await swap(messages, 2)));
      await expectRefused(resume(await swap(messages, 1)), MISMATCH);
    },
  );

  test.each([{ model: "claude-opus-5" }, { system: "Summarize" }, { tools: [tool("look")] }])(
    "breaks, but spares later thinking, after a summary made with %o",
    async (overrides) => {
      const swapped = await swap(history, 1, overrides);
      await expectRefused(resume(swapped), MISMATCH);
      await expectRefused(
        resume([
          await compact(api, [swapped[0], assistant(history[1].content.slice(1))]),
          ...history.slice(2),
        ]),
        MISMATCH,
      );
      await expectAccepted(resume(await converse(api, withoutThinking(swapped, 1, 3, 5), ["Four"])));
    },
  );

  test("does not carry back to the original history, or over to a rival summary", async () => {
    const continued = await converse(api, await swap(history, 3), ["Four"]);
    api.summary("A rival.");
    const [rival] = await swap(history, 3);
    await expectRefused(resume([...history, ...continued.slice(-2)]), MISMATCH);
    await expectRefused(resume(continued.with(0, rival)), MISMATCH);
  });

  test("the summary request is itself checked", async () => {
    await expectRefused(swap(history, 3, { system: "New" }), MISMATCH);
  });
});

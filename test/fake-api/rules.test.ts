import { createFakeApi } from "tidemark/testing";
import { describe, expect, test } from "vitest";
import {
  assistant,
  call,
  expectAccepted,
  expectRefused,
  INLINE_TOOLS,
  type Loose,
  result,
  send,
  SUMMARIZE,
  system,
  text,
  tool,
  user,
} from "./requests.ts";

/** A rule, part of its error, and two requests that differ in breaking it. */
type Rule = [name: string, reason: string, refused: Request, accepted: Request];
type Request = Loose[] | { messages?: Loose[]; [parameter: string]: unknown };

const hi = user("Hi");
const hello = assistant("Hello");
const calling = [hi, assistant([call("a")])];
const search = { type: "server_tool_use", id: "s", name: "web_search", input: {} };
const found = { type: "web_search_tool_result", tool_use_id: "s", content: [] };
const searchTools = [{ type: "web_search_20250305", name: "web_search" }];
const searchAndCall = [hi, assistant([search, call("a")]), user([result("a")])];
const running = [...calling, user([result("a", { status: "running" })]), hello];
const waitTools = [tool("look"), { type: "wait_20261101", name: "wait" }];
const removal = system([{ type: "tool_removal", tool: { type: "tool_reference", name: "look" } }]);
const definition = system([
  { type: "tool_addition", tool: { type: "tool_definition", definition: tool("new") } },
]);
const inline = { betas: [INLINE_TOOLS], tools: [tool("look")] };
const byReference = { betas: ["mid-conversation-tool-changes-2026-07-01"], tools: [tool("look")] };
const clearing = { clear_at: "next_user_message" };
const clearBeta = { betas: ["mid-conversation-system-clear-at-2026-08-21"] };
const binding = { block_binding: { prefix_mismatch_behavior: "error" } };
const bindingBeta = { betas: ["thinking-binding-controls-2026-08-01"] };
const document = { type: "document", source: { type: "text", media_type: "text/plain", data: "Text" } };
const marked = (ttl = "5m") => text("Hi", { cache_control: { type: "ephemeral", ttl } });
const markers = (count: number) => [user(Array.from({ length: count }, () => marked()))];
const automatic = { cache_control: { type: "ephemeral" } };
const instructed = (length: number) => ({
  compaction: { type: "summarize", instructions: "x".repeat(length) },
});

const rules: Record<string, Rule[]> = {
  content: [
    ["no messages", "at least one message", [], [hi]],
    ["an empty message", "non-empty content", [hi, assistant([]), hi], [hi, hello, hi]],
    ["an empty text block", "must be non-empty", [user([text(""), text("Hi")])], [user([text("Hi")])]],
    [
      "whitespace alone",
      "non-whitespace",
      [hi, assistant(" "), hi],
      [hi, assistant([text(" "), call("a")]), user([result("a")])],
    ],
    ["a blank system prompt block", "system: text", { system: [text("")] }, { system: [text("Be brief")] }],
    ["a lone surrogate", "no low surrogate", [user("🌊".slice(0, 1))], [user("🌊")]],
    [
      "a response replayed whole",
      "messages.1.id: Extra inputs",
      [hi, { ...hello, id: "msg_1" }, hi],
      [hi, hello, hi],
    ],
    [
      "a block in the wrong role",
      "can only be in `assistant`",
      [user([call("a")])],
      [...calling, user([result("a")])],
    ],
    [
      "a document from the assistant",
      "`document` blocks",
      [hi, assistant([document]), hi],
      [user([document])],
    ],
    [
      "citations from the user",
      "citations",
      [user([text("Hi", { citations: [{}] })])],
      [user([text("Hi", { citations: null })])],
    ],
    ["prefill", "prefill", [hi, hello], { messages: [hi, hello], model: "claude-haiku-4-5" }],
  ],
  "tool calls": [
    ["a call with no result", "without `tool_result`", [...calling, hi], [...calling, user([result("a")])]],
    [
      "a result with no call",
      "unexpected `tool_use_id`",
      [user([result("a")])],
      [...calling, user([result("a")])],
    ],
    [
      "text ahead of a result",
      "without `tool_result`",
      [...calling, hi, user([result("a")])],
      [...calling, user([result("a")]), hi],
    ],
    [
      "one of two results missing",
      "immediately after: b",
      [...calling, assistant([call("b")]), user([result("a")])],
      [...calling, assistant([call("b")]), user([result("a")]), user([result("b")])],
    ],
    [
      "a repeated id",
      "must be unique",
      [...calling, user([result("a")]), ...calling, user([result("a")])],
      [...calling, user([result("a")]), assistant([call("b")]), user([result("b")])],
    ],
    [
      "a toolset not echoed",
      "`toolset_name`",
      [hi, assistant([call("a", { toolset_name: "t" })]), user([result("a")])],
      [hi, assistant([call("a", { toolset_name: "t" })]), user([result("a", { toolset_name: "t" })])],
    ],
    [
      "a second final result",
      "unexpected `tool_use_id`",
      [...calling, user([result("a")]), hello, user([result("a")])],
      { messages: [...running, user([result("a")])], tools: waitTools },
    ],
    [
      "a running result with no wait tool",
      "requires the `wait",
      [...running, hi],
      { messages: [...running, hi], tools: waitTools },
    ],
    [
      "status beside is_error",
      "cannot be sent together",
      [...calling, user([result("a", { status: "failed", is_error: true })])],
      [...calling, user([result("a", { status: "failed" })])],
    ],
    [
      "a question after a paused turn",
      "without a corresponding result",
      { messages: [hi, assistant([search]), hi], tools: searchTools },
      { messages: [hi, assistant([search])], tools: searchTools },
    ],
    [
      "text while a server call waits",
      "without a corresponding result",
      { messages: [...searchAndCall, hi], tools: searchTools },
      [...searchAndCall, assistant([found, text("Done")]), hi],
    ],
    [
      "an open call to a withdrawn server tool",
      "must define",
      searchAndCall,
      { messages: searchAndCall, tools: searchTools },
    ],
    [
      "a server result with no call",
      "unexpected `tool_use_id`",
      [hi, assistant([found]), hi],
      [hi, assistant([search]), assistant([found]), hi],
    ],
  ],
  "system messages": [
    [
      "one that comes first",
      "must follow",
      [system("Be brief"), hi],
      [system(undefined, { output_config: { effort: "low" } }), hi],
    ],
    [
      "one after a finished reply",
      "must follow",
      [hi, hello, system("Be brief")],
      [hi, assistant([search, found]), system("Be brief")],
    ],
    [
      "one before a user message",
      "followed by an assistant",
      [hi, system("Be brief"), hi],
      [hi, system("Be brief"), system("Be kind"), hello, hi],
    ],
    [
      "a model without them",
      "not supported",
      { messages: [hi, system("Be brief")], model: "claude-sonnet-5" },
      { messages: [hi, system("Be brief")], model: "claude-opus-4-8" },
    ],
    [
      "clear_at without its beta",
      "requires anthropic-beta",
      [hi, system("Now", clearing)],
      { messages: [hi, system("Now", clearing)], ...clearBeta },
    ],
    [
      "clear_at with a cache marker",
      "text only",
      { messages: [hi, system([marked()], clearing)], ...clearBeta },
      [hi, system([marked()])],
    ],
    [
      "a tool change without a beta",
      "requires anthropic-beta",
      [hi, removal],
      { messages: [hi, removal], ...byReference },
    ],
    [
      "a definition under the older beta",
      INLINE_TOOLS,
      { messages: [hi, definition], ...byReference },
      { messages: [hi, definition], ...inline },
    ],
    [
      "a reference to no tool",
      "tool_reference_unresolved",
      { messages: [hi, removal], ...inline, tools: [] },
      { messages: [hi, removal], ...inline },
    ],
    [
      "a tool change after a pause",
      "paused",
      { messages: [hi, assistant([search, found]), removal], ...inline },
      { messages: [hi, removal], ...inline },
    ],
  ],
  parameters: [
    ["temperature", "temperature: Extra inputs", { temperature: 1 }, { metadata: { user_id: "u" } }],
    ["no max_tokens", "Field required", { max_tokens: undefined }, { max_tokens: 1 }],
    [
      "a thinking budget",
      "thinking.type.enabled",
      { thinking: { type: "enabled" } },
      { thinking: { type: "enabled" }, model: "claude-haiku-4-5" },
    ],
    [
      "block_binding without its beta",
      "requires anthropic-beta",
      { thinking: { type: "adaptive", ...binding } },
      { thinking: { type: "adaptive", ...binding }, ...bindingBeta },
    ],
    [
      "block_binding without thinking",
      "not permitted",
      { thinking: { type: "disabled", ...binding }, ...bindingBeta },
      { thinking: { type: "adaptive", ...binding }, ...bindingBeta },
    ],
  ],
  "cache markers": [
    ["five", "A maximum of 4", markers(5), markers(4)],
    [
      "four and the automatic one",
      "A maximum of 4",
      { messages: markers(4), ...automatic },
      { messages: markers(3), ...automatic },
    ],
    [
      "the longer one last",
      "must not come after",
      [user([marked(), marked("1h")])],
      [user([marked("1h"), marked()])],
    ],
    [
      "two lifetimes on the last block",
      "another ttl",
      { messages: [user([marked("1h")])], ...automatic },
      { messages: markers(1), ...automatic },
    ],
  ],
  "summary requests": [
    ["no beta", "requires anthropic-beta: compact-2026-09-04", { ...SUMMARIZE, betas: [] }, SUMMARIZE],
    [
      "an older model",
      "does not support",
      { ...SUMMARIZE, model: "claude-haiku-4-5" },
      { ...SUMMARIZE, model: "claude-next" },
    ],
    ["nothing to summarize", "compaction_nothing_to_summarize", { ...SUMMARIZE, messages: [] }, SUMMARIZE],
    [
      "an open tool call",
      "compaction_incomplete_turn",
      { ...SUMMARIZE, messages: calling },
      { ...SUMMARIZE, messages: [hi, hello] },
    ],
    [
      "a paused turn",
      "compaction_incomplete_turn",
      { ...SUMMARIZE, messages: [hi, assistant([search])] },
      { ...SUMMARIZE, messages: [hi, assistant([search, found, text("Done")])] },
    ],
    ["overlong instructions", "compaction.instructions", instructed(16_385), instructed(16_384)],
    [
      "stop sequences",
      "stop_sequences",
      { ...SUMMARIZE, stop_sequences: ["END"] },
      { stop_sequences: ["END"] },
    ],
    [
      "context management",
      "context_management",
      { ...SUMMARIZE, context_management: {} },
      { context_management: {} },
    ],
    [
      "a forced tool",
      "tool_choice",
      { ...SUMMARIZE, tool_choice: { type: "any" } },
      { ...SUMMARIZE, tool_choice: { type: "auto" } },
    ],
    [
      "an output format",
      "output_config.format",
      { ...SUMMARIZE, output_config: { format: {} } },
      { ...SUMMARIZE, output_config: { effort: "low" } },
    ],
    [
      "a remaining budget",
      "remaining",
      { ...SUMMARIZE, output_config: { task_budget: { remaining: 0 } } },
      { ...SUMMARIZE, output_config: { task_budget: { total: 9 } } },
    ],
    [
      "a thread",
      "thread: cannot be combined",
      { ...SUMMARIZE, thread: { type: "create" } },
      { ...SUMMARIZE, thread: null },
    ],
  ],
};

describe.each(Object.entries(rules))("%s", (_group, cases) => {
  test.each(cases)("refuses %s", async (_name, reason, refused, accepted) => {
    const api = createFakeApi();
    const submit = (request: Request) =>
      Array.isArray(request) ? send(api, request) : send(api, [hi], request);

    await expectRefused(submit(refused), reason);
    await expectAccepted(submit(accepted));
    expect(api.requests.map((request) => request.refused)).toEqual([true, false]);
  });
});

import * as ai6 from "ai";
import * as ai7 from "ai-7";
import { createChatHandler, type ChatHandler, type ChatHandlerOptions } from "tidemark/ai-sdk";
import { expect } from "vitest";
import { tool } from "./messages.ts";
import { setup, THINKING } from "./setup.ts";
import { slowTool } from "./turns.ts";

export const VERSIONS = [6, 7] as const;
export const API = "http://app.invalid/api/chat";

/** The real client of `useChat`, without React, talking to a handler. */
export function openTab(version: number, handler: ChatHandler, { messages = [], ...init }: any = {}) {
  const ai: any = version === 6 ? ai6 : ai7;
  const posts: any[] = [];
  const state = {
    status: "ready",
    error: undefined,
    messages: messages as any[],
    pushMessage: (message: any) => (state.messages = [...state.messages, structuredClone(message)]),
    popMessage: () => (state.messages = state.messages.slice(0, -1)),
    replaceMessage: (index: number, message: any) =>
      (state.messages = state.messages.with(index, structuredClone(message))),
    snapshot: (value: unknown) => structuredClone(value),
  };
  const transport = new ai.DefaultChatTransport({
    api: API,
    fetch(url: string, options: RequestInit) {
      if (options.body) posts.push(JSON.parse(options.body as string));
      return handler(new Request(url, options));
    },
  });
  return Object.assign(
    new (class extends ai.AbstractChat {})({ id: "chat", state, transport, ...init } as never) as any,
    { posts },
  );
}

export async function reload(handler: ChatHandler, query = "limit=500") {
  return (await handler(new Request(`${API}/chat/messages?${query}`))).json() as Promise<any>;
}

export function post(handler: ChatHandler, body: unknown, init: RequestInit = {}) {
  const headers = { "content-type": "application/json" };
  return handler(new Request(API, { method: "POST", headers, body: JSON.stringify(body), ...init }));
}

export function stop(handler: ChatHandler) {
  return handler(new Request(`${API}/chat/stop`, { method: "POST" }));
}

/** As JSON, since the client leaves many fields undefined. */
export const plain = (value: unknown) => JSON.parse(JSON.stringify(value));

export async function expectTabToEqualReload(tab: any, handler: ChatHandler) {
  expect(tab.error).toBeUndefined();
  expect(plain(tab.messages)).toEqual((await reload(handler)).messages);
}

export const lastParts = (tab: any) => plain(tab.messages.at(-1).parts);

/** Two instances of an app whose tools run at once, run slowly, need approval, and run in the browser. */
export async function setupApp(
  options: Partial<ChatHandlerOptions> = {},
  rigOptions: Parameters<typeof setup>[0] = {},
) {
  const slow = slowTool("report");
  const refunds: string[] = [];
  const tools = [
    tool("lookup", (_input, { progress }) => (progress({ percent: 50 }), "found")),
    tool("broken", () => Promise.reject(new Error("password=hunter2"))),
    tool("refund", (_input, { toolUse }) => (refunds.push(toolUse.id), "refunded")),
    slow.tool,
    { name: "locate", input_schema: { type: "object" } },
    { type: "web_search_20250305", name: "web_search" },
  ] as any;
  const rig = await setup({
    params: { ...THINKING, tools },
    needsApproval: ({ name }) => name === "refund",
    ...rigOptions,
  });
  const handlerOn = (store: typeof rig.store) =>
    createChatHandler({
      conversation: (request, id) =>
        store.conversation(id, { account: request.headers.get("x-account") ?? "acme" }),
      ...options,
    });
  return {
    ...rig,
    slow,
    refunds,
    handlerOn,
    handler: handlerOn(rig.store),
    otherHandler: handlerOn(await rig.open()),
  };
}

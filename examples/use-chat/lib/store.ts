import Anthropic from "@anthropic-ai/sdk";
import { openStore, type Store } from "tidemark";
import { fakeClient } from "./fake-claude";
import { tools } from "./tools";

/** Everyone is the same user here. Take this from your login, because the browser chooses the chat's id. */
export const ACCOUNT = "demo";

// Next loads this module once for the pages and once for the routes. They should share a store.
const shared = globalThis as { tidemark?: Promise<Store> };
export const getStore = () => (shared.tidemark ??= open());

/** The routes, the pages and the worker all get their handles here, so they agree on tools and approval. */
export async function chatFor(id: string, account: string | undefined, title?: string) {
  return (await getStore()).conversation(id, {
    account,
    // This is stored only when the conversation is created.
    metadata: title ? { title } : undefined,
    params: { tools },
    needsApproval: (call) => call.name === "refund_order",
  });
}

async function open() {
  const store = await openStore({
    database: process.env.CHAT_DATABASE ?? "chats.db",
    // A key that happens to be in the shell must not be spent.
    client: process.env.CHAT_REAL_API === "1" ? new Anthropic() : fakeClient(),
    params: {
      model: "claude-opus-5-5",
      max_tokens: 16_000,
      thinking: { type: "adaptive", display: "summarized" },
      system: "You are the support assistant of a tea shop. Answer briefly, in plain text.",
    },
  });
  // The worker finishes the replies that a deploy or a crash cut off.
  store.work({ conversation: ({ id, account }) => chatFor(id, account) });
  for (const signal of ["SIGINT", "SIGTERM"]) {
    process.on(signal, () => void store.close({ timeoutMs: 3000 }).finally(() => process.exit()));
  }
  return store;
}

import type { Store } from "tidemark";

/** Everything that the public API says about a store, as plain JSON. */
export async function describeStore(store: Store) {
  const conversations = [];
  for (const { id, metadata, account, model, contextTokens, createdAt } of (await store.list()).items) {
    const chat = store.conversation(id);
    conversations.push({
      info: { id, metadata, account, model, contextTokens, createdAt },
      messages: await chat.messages(),
      transcript: await chat.transcript({ include: ["rewound", "failed"] }),
      compactions: await chat.compactions(),
      pending: await chat.pending(),
      usage: await chat.usage(),
    });
  }
  return JSON.parse(
    JSON.stringify({ conversations, usage: await store.usage({ by: ["day", "model", "kind"] }) }),
  );
}

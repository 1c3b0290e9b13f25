import { BACKGROUND_CONTEXT as context } from "@earendil-works/chord/context";
import { createModels } from "@earendil-works/pi-ai/models";
import { createRegistry, Harness } from "@earendil-works/pi-durable";
import { openNodeSqliteStorage } from "@earendil-works/pi-durable/storage/sqlite/node";
import { setDurability } from "./durability.mjs";

const NO_TOKENS = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 };
const REPLY_FIELDS = {
  api: "anthropic-messages",
  provider: "anthropic",
  model: "none",
  stopReason: "stop",
  usage: { ...NO_TOKENS, totalTokens: 0, cost: { ...NO_TOKENS, total: 0 } },
};
const WHOLE_TRANSCRIPT = { min: 100_000 };

const toEntry = ({ role, content }) => ({
  kind: `pi.${role}`,
  model: [{ role, content, timestamp: Date.now(), ...(role === "assistant" && REPLY_FIELDS) }],
});

/** Loads with `context()`, which is its call for the history that the model sees. */
export const openPiDurable = (file, durability) =>
  open(file, durability, async (_harness, conversation) => (await conversation.context(context)).messages);

/** Loads from its public in-memory view, which each commit keeps current. It is meant for user interfaces. */
export function openObservedPiDurable(file, durability) {
  const views = new Map();
  return open(file, durability, async (harness, { id }) => {
    if (!views.has(id)) {
      const observer = { advance: ({ value }) => void views.set(id, value), end() {} };
      views.set(id, (await harness.observeConversation(id, observer, context, WHOLE_TRANSCRIPT)).value);
    }
    return views.get(id).entries.map((entry) => entry.model[0]);
  });
}

async function open(file, durability, load) {
  const storage = await openNodeSqliteStorage(file);
  const harness = await Harness.open(
    storage,
    { models: createModels(), registry: createRegistry() },
    context,
  );
  const checkDurability = await setDurability((sql) => storage.db.get(sql), durability);

  const conversations = new Map();
  async function find(id) {
    if (!conversations.has(id)) conversations.set(id, await harness.conversation(id, context));
    return conversations.get(id);
  }
  const add = async (id, messages) =>
    (await find(id)).commit(async (tx) => {
      for (const message of messages) await tx.appendEntry(id, toEntry(message));
    }, context);

  return {
    async create(messages) {
      const { id } = await harness.createConversation({ ownership: { kind: "ownerless" } }, context);
      if (messages.length > 0) await add(id, messages);
      return id;
    },
    append: (id, message) => add(id, [message]),
    load: async (id) => load(harness, await find(id)),
    async close() {
      await checkDurability();
      await harness.close(context);
    },
  };
}

import { randomUUID } from "node:crypto";
import { LibSQLStore } from "@mastra/libsql";
import { Memory } from "@mastra/memory";
import { libsqlQuery, setDurability } from "./durability.mjs";

const resourceId = "user";

// Mastra orders by the caller's timestamp, so no two may be equal.
let clock = Date.now();

const toMessage = (threadId, { role, content }) => ({
  id: randomUUID(),
  threadId,
  resourceId,
  role,
  createdAt: new Date(++clock),
  content: { format: 2, parts: content },
});

export async function openMastra(file, durability) {
  const storage = new LibSQLStore({ id: "bench", url: `file:${file}` });
  await storage.init();
  const memory = new Memory({ storage });
  const checkDurability = await setDurability(libsqlQuery(storage.client), durability);
  const add = (id, messages) => memory.saveMessages({ messages: messages.map((one) => toMessage(id, one)) });
  return {
    async create(messages) {
      const { id } = await memory.createThread({ resourceId });
      if (messages.length > 0) await add(id, messages);
      return id;
    },
    append: (id, message) => add(id, [message]),
    load: async (threadId) => (await memory.recall({ threadId, perPage: false })).messages,
    async close() {
      await checkDurability();
      await storage.close();
    },
  };
}

import { randomUUID } from "node:crypto";
import { Memory } from "@voltagent/core";
import { LibSQLMemoryAdapter } from "@voltagent/libsql";
import { libsqlQuery, setDurability } from "./durability.mjs";

const userId = "user";

const toMessage = ({ role, content }) => ({ id: randomUUID(), role, parts: content });

export async function openVoltAgent(file, durability) {
  const storage = new LibSQLMemoryAdapter({ url: `file:${file}` });
  await storage.initialize();
  const memory = new Memory({ storage });
  const checkDurability = await setDurability(libsqlQuery(storage.client), durability);
  return {
    async create(messages) {
      const id = randomUUID();
      await memory.createConversation({ id, userId, resourceId: "agent", title: "bench", metadata: {} });
      if (messages.length > 0) await memory.addMessages(messages.map(toMessage), userId, id);
      return id;
    },
    append: (id, message) => memory.addMessage(toMessage(message), userId, id),
    load: (id) => memory.getMessages(userId, id),
    async close() {
      await checkDurability();
      storage.client.close();
    },
  };
}

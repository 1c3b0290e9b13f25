import { randomUUID } from "node:crypto";
import { openStore } from "tidemark";

export async function openTidemark(database, durability) {
  const store = await openStore({ database, durability });
  return {
    async create(messages) {
      const id = randomUUID();
      if (messages.length > 0) await store.conversation(id).append(messages);
      return id;
    },
    // A server makes a handle for each request, so that is timed too.
    append: (id, message) => store.conversation(id).append(message),
    load: (id) => store.conversation(id).messages(),
    close: () => store.close(),
  };
}

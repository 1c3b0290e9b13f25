import { openStore } from "tidemark";
import { expect, test } from "vitest";
import { createPglite } from "../support/database.ts";
import { user } from "../support/messages.ts";

test("a borrowed PGlite is never written to inside the host's transaction, nor closed", async () => {
  const { source: pglite } = await createPglite();
  const store = await openStore({ database: pglite, waitMs: 50 });
  const chat = store.conversation("chat");
  await pglite.exec("begin");
  await expect(chat.append(user("lost"))).rejects.toMatchObject({ code: "host_transaction" });
  await pglite.exec("rollback");
  await expect(pglite.transaction(() => chat.append(user("lost")))).rejects.toMatchObject({
    code: "host_transaction",
  });
  await chat.append(user("kept"));
  await store.close();
  expect((await pglite.query("select content from tidemark_messages")).rows).toEqual([{ content: '"kept"' }]);
});

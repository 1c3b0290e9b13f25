import { expect, test } from "vitest";
import { user } from "../support/messages.ts";
import { setup } from "../support/setup.ts";

test("a database that is newer than the code is refused", async () => {
  const { open, sql } = await setup();
  await sql("insert into tidemark_migrations values (99, 'future')");
  for (const schema of ["migrate", "verify"] as const) {
    await expect(open({ schema })).rejects.toMatchObject({ code: "schema_too_new", details: { found: 99 } });
  }
});

test('"verify" opens a current database, and refuses one that is behind', async () => {
  const { open, sql } = await setup();
  expect(await (await open({ schema: "verify" })).conversation("chat").append(user("hi"))).toEqual({
    seq: 1,
  });
  await sql("delete from tidemark_migrations");
  await expect(open({ schema: "verify" })).rejects.toMatchObject({ code: "schema_outdated" });
});

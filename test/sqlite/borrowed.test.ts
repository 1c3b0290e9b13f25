import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import Database from "better-sqlite3";
import { openStore } from "tidemark";
import { expect, onTestFinished, test } from "vitest";
import { createFile } from "../support/database.ts";
import { user } from "../support/messages.ts";

test("a borrowed connection keeps its pragmas and its integer mode, and stays open", async () => {
  const db = new Database(":memory:").defaultSafeIntegers();
  const pragmas = () =>
    ["synchronous", "busy_timeout", "secure_delete", "foreign_keys", "user_version"].map((name) =>
      db.pragma(name),
    );
  const before = pragmas();
  const store = await openStore({ database: db });
  await store.conversation("chat").append(user("hi"));
  expect(await store.conversation("chat").transcript()).toMatchObject([{ seq: 1 }]);
  await store.close();
  expect(pragmas()).toEqual(before);
  const names = db.prepare("select name from sqlite_master").pluck().all() as string[];
  expect(names.filter((name) => !/^(sqlite_autoindex_)?tidemark_/.test(name))).toEqual([]);
});

test("we wait for the host's transaction, so its rollback takes nothing of ours", async () => {
  const db = new Database(":memory:");
  const chat = (await openStore({ database: db })).conversation("chat");
  db.exec("begin");
  const appending = chat.append(user("kept"));
  setTimeout(() => db.exec("rollback"), 30);
  await appending;
  expect(await chat.messages()).toEqual([user("kept")]);

  const impatient = (await openStore({ database: db, waitMs: 20 })).conversation("chat");
  db.exec("begin");
  await expect(impatient.append(user("lost"))).rejects.toMatchObject({ code: "host_transaction" });
});

test("with the documented filter, the host's drizzle-kit push leaves our tables alone", async () => {
  const database = await createFile();
  onTestFinished(() => database.drop());
  const store = await openStore({ database: database.source });
  await store.conversation("chat").append(user("hi"));
  await store.close();

  const config = join(dirname(database.source), "drizzle.config.json");
  const host = {
    dialect: "sqlite",
    schema: resolve("examples/host-schema.ts"),
    dbCredentials: { url: database.source },
  };
  writeFileSync(
    config,
    JSON.stringify({ ...host, tablesFilter: ["!tidemark_!(status|transcript|usage_by_day)"] }),
  );
  execFileSync("npx", ["drizzle-kit", "push", "--force", "--config", config]);
  expect(await database.query("select count(*) as tickets from tickets")).toEqual([{ tickets: 0 }]);
  expect(await database.query("select seq from tidemark_transcript")).toEqual([{ seq: 1 }]);
});

import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import Database from "better-sqlite3";
import { expect, test } from "vitest";
import { assistant, dialogue, user } from "../support/messages.ts";
import { setupCli } from "./support.ts";

test("delete previews, and after vacuum no text is left on disk", async () => {
  const cli = await setupCli();
  await cli.chat.append([user("xylophonist"), assistant("Noted")]);
  expect(await cli.json("search", "xylophonist")).toHaveLength(1);

  expect(await cli.text("delete", "chat", "--dry-run")).toBe('Would delete "chat".\n');
  expect(await cli.text("delete", "chat")).toBe('Deleted "chat".\n');
  expect(await cli.json("vacuum")).toEqual([{ vacuumed: true }]);
  const files = [cli.database.address!, `${cli.database.address}-wal`].filter((path) => existsSync(path));
  expect(files.map((path) => readFileSync(path).includes("xylophonist"))).toEqual(files.map(() => false));
});

test("a user is exported and erased, and after vacuum no byte of theirs is on disk", async () => {
  const cli = await setupCli();
  const owner = { account: "acme", user: "quetzalina" };
  const chat = cli.store.conversation("zugzwang", { ...owner, metadata: { title: "marzipan" } });
  await chat.send("xylophonist");
  await chat.compact();
  await chat.enqueue("kumquat");
  await cli.chat.append(user("stays"));
  expect(await cli.json("search", "xylophonist", "--user", owner.user)).toHaveLength(1);
  const flags = ["--account", owner.account, "--user", owner.user];
  expect(await cli.text("export", ...flags)).toBe(await cli.text("export", "zugzwang"));

  expect((await cli.run(["erase"])).code).toBe(2);
  expect(await cli.json("erase", ...flags)).toMatchObject([{ conversations: 1, stopped: "done" }]);
  await cli.text("vacuum");
  const files = [cli.database.address!, `${cli.database.address}-wal`].filter((path) => existsSync(path));
  const words = ["quetzalina", "zugzwang", "marzipan", "xylophonist", "kumquat", "stays"];
  expect(words.filter((word) => files.some((path) => readFileSync(path).includes(word)))).toEqual(["stays"]);
  expect(await cli.json("usage", "--by", "account,user")).toMatchObject([{ account: "acme", user: null }]);
});

test("prune previews, and deletes only what is old enough", async () => {
  const cli = await setupCli();
  await cli.chat.append(dialogue(4));
  await cli.chat.compact();

  expect(await cli.json("prune", "--idle", "30d")).toMatchObject([{ conversations: 0 }]);
  expect(await cli.text("prune", "--idle", "0s", "--dry-run")).toBe(
    "Would delete 1 conversation and 4 messages.\n",
  );
  expect(await cli.text("prune", "--archived", "0s")).toBe("Deleted 0 conversations and 4 messages.\n");
  expect(await cli.json("prune", "--idle", "0s")).toMatchObject([{ conversations: 1 }]);
  expect((await cli.chat.status()).exists).toBe(false);
});

test("schema checks, applies, and prints SQL that does the same", async () => {
  const cli = await setupCli();
  const applied = cli.file("applied.db", "");
  expect((await cli.run(["schema", "--check", "-d", applied])).code).toBe(3);
  await cli.text("schema", "-d", applied);
  expect(await cli.json("schema", "--check", "-d", applied)).toEqual([{ current: true }]);

  const sql = await cli.text("schema", "--print", "-d", "printed.db");
  expect(existsSync(join(cli.folder, "printed.db"))).toBe(false);
  new Database(join(cli.folder, "printed.db")).exec(sql).close();
  expect(await cli.json("schema", "--check", "-d", "printed.db")).toEqual([{ current: true }]);
  expect(await cli.json("schema", "--print", "postgres")).toMatchObject([{ dialect: "postgres" }]);
});

test("check names a break and exits with 3", async () => {
  const cli = await setupCli();
  await cli.chat.append(dialogue(4));
  expect(await cli.text("check")).toBe("Checked 1 conversation: 0 problems.\n");

  await cli.sql("delete from tidemark_messages where seq = 2");
  expect(await cli.run(["check"])).toMatchObject({ code: 3, stdout: expect.stringMatching(/^chat +\w/m) });
});

import { execFileSync } from "node:child_process";
import { existsSync, readFileSync, statSync, writeFileSync } from "node:fs";
import Database from "better-sqlite3";
import { openStore } from "tidemark";
import { expect, onTestFinished, test, vi } from "vitest";
import { dialogue, image, markers, range, user } from "../support/messages.ts";
import { setup } from "../support/setup.ts";

test("a new database and its log are readable by their owner only", async () => {
  const { chat, database } = await setup();
  await chat.append(user("hi"));
  for (const suffix of ["", "-wal", "-shm"]) {
    expect(statSync(database.source + suffix).mode & 0o777).toBe(0o600);
  }
});

test("a file that is not a database is refused and left as it was", async () => {
  const { database } = await setup();
  const path = `${database.source}.txt`;
  const notes = "These are my notes, and no database.\n".repeat(20);
  writeFileSync(path, notes);
  await expect(openStore({ database: path })).rejects.toMatchObject({ code: "not_a_database" });
  expect(readFileSync(path, "utf8")).toBe(notes);
});

test("a missing folder is named, and verifying creates nothing", async () => {
  const { database } = await setup();
  const path = `${database.source}.missing`;
  await expect(openStore({ database: `${path}/chat.db` })).rejects.toMatchObject({
    code: "database_unavailable",
    message: expect.stringContaining("folder"),
  });
  await expect(openStore({ database: path, schema: "verify" })).rejects.toMatchObject({
    code: "database_unavailable",
  });
  expect(existsSync(path)).toBe(false);
});

test("a write that the file system refuses names the cause and leaves nothing half written", async () => {
  const { database, chat, seqs } = await setup();
  await chat.append(dialogue(2));
  const script = `
    import { openStore } from "tidemark";
    process.on("SIGXFSZ", () => {});
    const chat = (await openStore({ database: process.argv[1] })).conversation("chat");
    const big = { role: "user", content: "x".repeat(3e6) };
    console.log(await chat.append([big, big]).catch((error) => error.code));
    console.log((await chat.append({ role: "user", content: "small" })).seq);`;
  const limited = [
    "-c",
    'ulimit -f 4096; exec "$0" --input-type=module -e "$1" "$2"',
    process.execPath,
    script,
    database.source,
  ];
  expect(execFileSync("bash", limited, { encoding: "utf8", env: { PATH: process.env.PATH } })).toBe(
    "disk_full\n3\n",
  );
  expect(await seqs()).toEqual([1, 2, 3]);
});

test("a swap that fails halfway changes nothing, and does not fail the writes that share its commit", async () => {
  const { chat, store, api, sql, seqs } = await setup();
  await chat.append(dialogue(4));
  await sql(
    "create trigger refuse before insert on tidemark_messages when new.seq = 0 or new.content like '%boom%' begin select raise(abort, 'no'); end",
  );
  await expect(chat.compact()).rejects.toMatchObject({ code: "database_error" });
  expect([await seqs(), await seqs("archive")]).toEqual([range(1, 4), []]);
  expect((await chat.usage()).compactions.calls).toBe(api.billed.summaries);
  expect(await chat.status()).toMatchObject({ compacting: false, backoffUntil: expect.any(Date) });

  const outcomes = await Promise.allSettled(
    ["a", "boom", "c"].map((id) => store.conversation(id).append(user(id))),
  );
  expect(outcomes.map(({ status }) => status)).toEqual(["fulfilled", "rejected", "fulfilled"]);
  expect(await sql("select id from tidemark_conversations order by id")).toEqual([
    { id: "a" },
    { id: "c" },
    { id: "chat" },
  ]);
});

test("a swap does not write to the rows after its watermark", async () => {
  const { chat, sql, seqs } = await setup();
  await chat.append(dialogue(6));
  for (const action of ["update", "delete"]) {
    await sql(
      `create trigger no_${action} before ${action} on tidemark_messages when old.seq > 4 begin select raise(abort, 'no'); end`,
    );
  }
  await chat.compact({ keepTurns: 1 });
  expect(await seqs()).toEqual([0, 5, 6]);
});

test("waiting for another connection's lock does not block the event loop", async () => {
  const { chat, database } = await setup();
  const other = new Database(database.source);
  onTestFinished(() => void other.close());
  other.exec("begin immediate");
  // A blocking wait would never let this timer fire.
  setTimeout(() => other.exec("commit"), 50);
  expect(await chat.append(user("hi"))).toEqual({ seq: 1 });
});

test("each message is stored once, a pinned one too however often it is restated", async () => {
  const { chat, store, database, sql } = await setup({ compaction: { auto: false } });
  await chat.append(user([image("A".repeat(200_000))]), { pin: true });
  for (let round = 0; round < 10; round++) {
    for (const message of dialogue(100, { tokens: 250 })) await chat.append(message);
    await chat.compact();
    await chat.send("and now?");
  }
  await store.close();
  await sql("pragma wal_checkpoint(truncate)");
  // 1.2 MB was said. The pin also stands in the live rows: with the block, and restated.
  expect(statSync(database.source).size).toBeLessThan(2_400_000);
});

test("order does not depend on the clock", async () => {
  const { chat } = await setup();
  vi.useFakeTimers({ toFake: ["Date"] });
  onTestFinished(() => void vi.useRealTimers());
  for (const [index, message] of dialogue(4).entries()) {
    if (index === 2) vi.setSystemTime(0);
    await chat.append(message);
  }
  expect(markers(await chat.transcript())).toEqual([1, 2, 3, 4]);
});

test("after delete and vacuum, no byte of a conversation's text is left in the file, its log or the index", async () => {
  const { store, api, database } = await setup();
  const SECRET = "zanzibarquokka";
  const chat = store.conversation(`id-${SECRET}`, { metadata: { SECRET }, params: { system: SECRET } });
  for (let round = 0; round < 30; round++) {
    await store.conversation("stays").append(dialogue(2, { tokens: 100 }));
    api.reply(`${SECRET} reply`);
    await chat.send(`${round} ${SECRET} `.repeat(round * 40 + 1), { pin: round === 0 });
    await store.search(SECRET);
    if (round % 10 === 5) {
      api.summary(`${SECRET} summary`);
      await chat.compact();
    }
  }
  // The index stores a term without the prefix that it shares with the one before.
  const holdsSecret = () =>
    ["", "-wal"].some((suffix) => readFileSync(database.source + suffix).includes(SECRET.slice(3)));
  expect(holdsSecret()).toBe(true);
  await chat.delete();
  await store.vacuum();
  expect(holdsSecret()).toBe(false);
  expect(await store.conversation("stays").messages()).toHaveLength(60);
});

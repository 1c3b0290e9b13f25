import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { randomUUID } from "node:crypto";
import { inspect } from "node:util";
import pg from "pg";
import { openStore } from "tidemark";
import { expect, onTestFinished, test, vi } from "vitest";
import { race } from "../support/child.ts";
import { serverUrl } from "../support/database.ts";
import { flakyProxy } from "../support/flaky-proxy.ts";
import { assistant, call, dialogue, markers, range, text, tool, user } from "../support/messages.ts";
import { Screen, screenOf, storedMessages } from "../support/screen.ts";
import { PARAMS, setup } from "../support/setup.ts";
import { statuses } from "../support/turns.ts";

async function setupFlaky(options = {}) {
  const rig = await setup();
  const proxy = await flakyProxy(rig.database.address!);
  return { ...rig, proxy, flaky: (await rig.open({ database: proxy.url, ...options })).conversation("chat") };
}

function createPool(connectionString: string | undefined, max = 10) {
  const pool = new pg.Pool({ connectionString, max });
  onTestFinished(() => pool.end());
  return pool;
}

test("a warm turn is three round trips, a warm send two, and a borrowed pool is left open", async () => {
  const { database, open } = await setup();
  const pool = createPool(database.address, 1);
  const store = await open({ database: pool });
  const chat = store.conversation("chat");
  await chat.append(dialogue(200));
  const client = await pool.connect();
  const query = vi.spyOn(client, "query");
  client.release();

  await chat.append(user("q"));
  await chat.messages();
  await chat.append(assistant("a"));
  expect(query).toHaveBeenCalledTimes(3);
  await chat.send("q");
  expect(query).toHaveBeenCalledTimes(5);
  await store.close();
  expect((await pool.query("select 1 as one")).rows).toEqual([{ one: 1 }]);
});

test("no connection is held across an API call", async () => {
  const { database, open, api } = await setup();
  const pool = createPool(database.address, 1);
  const chat = (await open({ database: pool })).conversation("chat");
  await chat.append(dialogue(2));
  const holds = [api.hold("summary"), api.hold("turn")];
  const calls = [chat.compact(), chat.send("q")];
  await Promise.all(holds.map((hold) => hold.reached));
  expect((await pool.query("select 1 as one")).rows).toEqual([{ one: 1 }]);
  for (const hold of holds) hold.release();
  expect(await Promise.all(calls)).toMatchObject([{ status: "applied" }, { seq: 4 }]);
});

test("an exhausted pool is a clear error, and stores nothing", async () => {
  const { database, open, seqs } = await setup();
  const pool = createPool(database.address, 1);
  const chat = (await open({ database: pool, waitMs: 0 })).conversation("chat");
  const hog = await pool.connect();
  await expect(chat.append(user("#1"))).rejects.toMatchObject({
    code: "database_unavailable",
    message: expect.stringContaining("pool"),
  });
  hog.release();
  await chat.append(user("#1"));
  expect(await seqs()).toEqual([1]);
});

test("dropped connections and an outage are waited out", async () => {
  const { flaky, proxy } = await setupFlaky();
  await flaky.append(user("#1"));
  proxy.dropAll();
  await flaky.append(user("#2"));
  proxy.setDown(true);
  setTimeout(() => proxy.setDown(false), 300);
  await flaky.send("#3");
  expect(markers(await flaky.transcript())).toEqual([1, 2, 3]);
});

test("a commit whose answer was lost is stored once, even if others wrote after it", async () => {
  const { chat, flaky, proxy, open, seqs, sql } = await setupFlaky();
  for (const number of [1, 3]) {
    await flaky.messages();
    proxy.loseAnswerTo(/with guard/, () => chat.append(user(`#${number + 1}`)));
    expect(await flaky.append(user(`#${number}`))).toEqual({ seq: number });
  }
  expect(markers(await flaky.messages())).toEqual([1, 2, 3, 4]);

  const store = await open({ database: proxy.url });
  store.on("compactionStarted", () => proxy.loseAnswerTo(/commit\0/));
  expect((await store.conversation("chat").compact()).status).toBe("applied");
  expect([await seqs(), (await sql("select 1 from tidemark_usage")).length]).toEqual([[0], 1]);
});

test("when it cannot be learned whether a commit landed, the error says so and a key makes the retry safe", async () => {
  const { flaky, proxy, seqs } = await setupFlaky({ waitMs: 0 });
  proxy.loseAnswerTo(/with guard/, () => proxy.setDown(true));
  await expect(flaky.append(user("#1"), { key: "k" })).rejects.toMatchObject({ code: "commit_unknown" });
  proxy.setDown(false);
  await flaky.append(user("#1"), { key: "k" });
  expect(await seqs()).toEqual([1]);
});

test("no error holds a password or conversation text", async () => {
  const { chat, sql, database } = await setup();
  await sql("alter table tidemark_messages add check (content not like '%private%')");
  const proxy = await flakyProxy(database.address!);
  proxy.setDown(true);
  const errors = await Promise.all(
    [
      chat.append(user("private words")),
      openStore({ database: proxy.url.replace("@", ":private@") }),
      openStore({ database: "postgres://me:private@127.0.0.1:port/db" }),
      openStore({ database: "postgress://me:private@127.0.0.1/db" }),
    ].map((call) => call.catch((error) => error)),
  );
  expect(errors.map(({ code }) => code)).toEqual([
    "database_error",
    "database_unavailable",
    "invalid_option",
    "invalid_option",
  ]);
  expect(inspect(errors, { depth: null, showHidden: true })).not.toContain("private");
});

test("leases go by the server's clock, however wrong this machine's is", async () => {
  const { chat, api, open } = await setup();
  await chat.append(dialogue(2));
  const hold = api.hold("summary");
  const compacting = chat.compact();
  await hold.reached;
  vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + 3_600_000 });
  onTestFinished(() => void vi.useRealTimers());
  expect(await (await open({ clock: undefined })).conversation("chat").compact()).toEqual({
    status: "skipped",
    reason: "running",
  });
  hold.release();
  await compacting;
});

test("a role without DDL rights can verify and work, and is told what to do on an empty database", async () => {
  const { sql, database, open } = await setup();
  const role = `role_${randomUUID().slice(0, 8)}`;
  const [{ schema }] = await sql("select current_schema() as schema");
  await sql(`create role ${role} login; grant usage on schema ${schema} to ${role}`);
  onTestFinished(async () => {
    await sql(`drop owned by ${role}; drop role ${role}`);
  });
  await sql(`grant select, insert, update, delete on all tables in schema ${schema} to ${role}`);
  const url = Object.assign(new URL(database.address!), { username: role });

  const chat = (await open({ database: url.href, schema: "verify" })).conversation("chat");
  await chat.send("hi");
  expect((await chat.compact()).status).toBe("applied");
  await sql("drop table tidemark_migrations");
  await expect(open({ database: url.href })).rejects.toThrow(/permission denied.*tidemark schema/);
});

const bouncerUrl = process.env.TIDEMARK_TEST_PGBOUNCER_URL;

/** PgBouncer passes no search path on, so each test gets a database. */
async function setupBouncer() {
  const { api, open } = await setup();
  const server = await api.listen();
  const name = `test_${randomUUID().slice(0, 8)}`;
  const admin = createPool(serverUrl);
  await admin.query(`create database ${name}`);
  onTestFinished(async () => {
    await server.close();
    await admin.query(`drop database ${name} with (force)`);
  });
  const database = Object.assign(new URL(bouncerUrl!), { pathname: name }).href;
  return { api, open, server, database };
}

test.skipIf(!bouncerUrl)(
  "eight processes migrate, append and compact through PgBouncer in transaction mode",
  async () => {
    const { api, server, database } = await setupBouncer();
    const work = (index: number) => `await go();
    const params = { model: "claude-opus-5-6", max_tokens: 99 };
    const store = await openStore({ database, client, params }), chat = store.conversation("chat");
    for (let n = 1; n <= 3; n++) { await chat.send("#" + (${index * 3} + n)); await chat.compact(); }
    await store.close(); say("done");`;
    await race(8, work, { database, url: server.url });
    const store = await openStore({ database });
    const seen = markers(api.expand(await store.conversation("chat").messages()));
    await store.close();
    expect(seen.toSorted((a, b) => a - b)).toEqual(range(1, 24));
  },
);

test.skipIf(!bouncerUrl)("a turn is followed, steered and queued behind, through PgBouncer", async () => {
  const { api, open, database } = await setupBouncer();
  const params = { ...PARAMS, tools: [tool("lookup", () => "found")] };
  const stores = await Promise.all(range(1, 3).map(() => open({ database, params })));
  const [runner, chat, other] = stores.map((store) => store.conversation("chat"));
  const hold = api.hold("turn", { midStream: true });
  api.reply([text("Let me look that up for you."), call()]);
  const turn = runner.stream("#1").finalMessage();
  await hold.reached;

  const screen = new Screen();
  const ended = screen.watch(await chat.follow());
  await expect.poll(() => screen.unfinished).not.toBe("");
  const queued = await other.enqueue("#3", { key: "k" });
  expect(await chat.enqueue("#3", { key: "k" })).toEqual(queued);
  const steering = other.stream("#2", { whenBusy: "steer" });
  await steering.started();
  stores[2].work();
  hold.release();

  const reply = await turn;
  expect(await steering.finalMessage()).toEqual(reply);
  expect(await ended).toBeUndefined();
  expect(screen.messages).toEqual(await storedMessages(chat, reply.turnId!));
  const second = await screenOf(await chat.follow(queued));
  expect(second.messages).toEqual(await storedMessages(chat, queued.turnId));
  expect([markers(screen.messages), markers(second.messages)]).toEqual([[1, 2], [3]]);
  expect(await statuses(chat)).toEqual(["done", "done"]);
  expect((await createPool(database).query("select 1 from tidemark_stream_events")).rows).toEqual([]);
  expect((await stores[0].check()).problems).toEqual([]);
  // Before their database is dropped.
  for (const store of stores) await store.close();
});

test("with the documented filter, the host's drizzle-kit push leaves our tables and views alone", async () => {
  const name = `test_${randomUUID().slice(0, 8)}`;
  const admin = createPool(serverUrl);
  await admin.query(`create database ${name}`);
  const folder = mkdtempSync("node_modules/.host-");
  onTestFinished(async () => {
    rmSync(folder, { recursive: true });
    await admin.query(`drop database ${name} with (force)`);
  });
  const url = Object.assign(new URL(serverUrl!), { pathname: name }).href;
  await (await openStore({ database: url })).close();

  writeFileSync(
    `${folder}/schema.ts`,
    `import * as pg from "drizzle-orm/pg-core"; export const t = pg.pgTable("tickets", { id: pg.text() });`,
  );
  const config = {
    dialect: "postgresql",
    schema: `${folder}/schema.ts`,
    dbCredentials: { url },
    tablesFilter: ["!tidemark_*"],
  };
  writeFileSync(`${folder}/config.json`, JSON.stringify(config));
  const output = execFileSync(
    "npx",
    ["drizzle-kit", "push", "--force", "--verbose", "--config", `${folder}/config.json`],
    { encoding: "utf8" },
  );
  expect(output).toMatch(/CREATE TABLE "tickets"[^]*Changes applied/);
  expect(output).not.toContain("tidemark");
});

import Database from "better-sqlite3";
import { drizzle as drizzleSqlite } from "drizzle-orm/better-sqlite3";
import { drizzle as drizzlePg } from "drizzle-orm/node-postgres";
import { drizzle as drizzlePglite } from "drizzle-orm/pglite";
import pg from "pg";
import { describe, expect, onTestFinished, test } from "vitest";
import { dialect, serverUrl } from "../support/database.ts";
import { markers } from "../support/messages.ts";
import { setup, type Rig } from "../support/setup.ts";
import { statuses } from "../support/turns.ts";

const ROLL_BACK = new Error("Roll back");

/** Calls `work` inside a transaction of the host's. On SQLite, that ends before the promise is awaited. */
type Host = (rig: Rig, work: (tx: any) => Promise<unknown>, commits: boolean) => Promise<unknown>;

const onSqlite =
  (transaction: (db: Database.Database, body: (tx: any) => void) => void): Host =>
  ({ database }, work, commits) => {
    const db = new Database(database.address);
    let outcome!: Promise<unknown>;
    try {
      transaction(db, (tx) => {
        outcome = work(tx);
        if (!commits) throw ROLL_BACK;
      });
    } catch (error) {
      if (error !== ROLL_BACK) throw error;
    }
    db.close();
    return outcome;
  };

const onPostgres =
  (transaction: (client: any, body: (tx: any) => Promise<void>) => Promise<unknown>): Host =>
  async ({ database }, work, commits) => {
    const client = serverUrl ? await connect(database.address!) : database.source;
    let outcome: unknown;
    await transaction(client, async (tx) => {
      outcome = await work(tx);
      if (!commits) throw ROLL_BACK;
    }).catch((error) => (error === ROLL_BACK ? undefined : Promise.reject(error)));
    return outcome;
  };

async function connect(connectionString: string) {
  const client = new pg.Client({ connectionString });
  await client.connect();
  onTestFinished(() => client.end());
  return client;
}

async function byHand(client: any, body: () => Promise<void>) {
  await client.query("begin");
  try {
    await body();
    await client.query("commit");
  } catch (error) {
    await client.query("rollback");
    throw error;
  }
}

const HOSTS: Record<string, Host> =
  dialect === "sqlite"
    ? {
        "the driver": onSqlite((db, body) => db.transaction(() => body(db))()),
        Drizzle: onSqlite((db, body) => drizzleSqlite(db).transaction(body)),
        "{ query }": onSqlite((db, body) =>
          db.transaction(() =>
            body({ query: (text: string, values: unknown[]) => db.prepare(text).all(values) }),
          )(),
        ),
      }
    : {
        "the driver": onPostgres((client, body) => byHand(client, () => body(client))),
        Drizzle: onPostgres((client, body) =>
          (serverUrl ? drizzlePg(client) : drizzlePglite(client)).transaction(body),
        ),
        "{ query }": onPostgres((client, body) =>
          byHand(client, () =>
            body({
              query: async (text: string, values: unknown[]) => (await client.query(text, values)).rows,
            }),
          ),
        ),
      };

describe.each(Object.entries(HOSTS))("in a transaction of %s", (_, inTransaction) => {
  test("a turn is queued if it commits and only then, and a worker creates its conversation", async () => {
    const rig = await setup();
    const chat = rig.store.conversation("chat", { account: "acme", metadata: { plan: "pro" } });
    await inTransaction(rig, (tx) => chat.enqueue("#9", { tx, key: "k" }), false);
    expect(await chat.turns()).toEqual([]);
    const queued = await inTransaction(rig, (tx) => chat.enqueue("#1 \0 \ud83d", { tx, key: "k" }), true);
    expect(await inTransaction(rig, (tx) => chat.enqueue("#1 \0 \ud83d", { tx, key: "k" }), true)).toEqual(
      queued,
    );
    expect((await rig.store.check()).problems).toEqual([]);
    await rig.store.workOnce();
    expect(markers(await chat.transcript())).toEqual([1]);
    expect(await chat.status()).toMatchObject({ account: "acme", metadata: { plan: "pro" } });
  });

  test("the owner is checked, before the conversation exists too", async () => {
    const rig = await setup();
    const [own, foreign] = ["acme", "other"].map((account) => rig.store.conversation("chat", { account }));
    const intrude = () => inTransaction(rig, (tx) => foreign.enqueue("#9", { tx }), true);
    const queued: any = await inTransaction(rig, (tx) => own.enqueue("#1", { tx }), true);
    for (const attempt of [
      intrude,
      () => foreign.enqueue("#9"),
      () => foreign.send("#9"),
      () => foreign.turns(),
      () => foreign.cancel(queued),
      () => foreign.delete(),
    ]) {
      await expect(attempt()).rejects.toMatchObject({ code: "account_mismatch" });
    }
    await rig.store.workOnce();
    await expect(intrude()).rejects.toMatchObject({ code: "account_mismatch" });
    expect(await statuses(own)).toEqual(["done"]);
  });
});

const inTransaction = HOSTS["the driver"];

test("a turn whose conversation has since become another account's fails, and shows that account nothing", async () => {
  const rig = await setup();
  const [first, second] = ["acme", "other"].map((account) => rig.store.conversation("chat", { account }));
  await inTransaction(rig, (tx) => first.enqueue("#9", { tx }), true);
  await rig.chat.update({ account: "other" });
  await second.send("#1");
  for await (const record of second.export()) expect(markers(record)).not.toContain(9);
  expect(await rig.store.workOnce()).toMatchObject({ failed: 1 });
  expect(markers(await second.transcript({ include: ["failed"] }))).toEqual([1]);
});

test("delete() takes the queue of a conversation that does not exist yet", async () => {
  const rig = await setup();
  await inTransaction(rig, (tx) => rig.chat.enqueue("#1", { tx }), true);
  expect(await rig.chat.delete()).toBe(true);
  expect(
    await rig.sql("select id from tidemark_turns union all select id from tidemark_conversations"),
  ).toEqual([]);
});

test("what is no transaction is refused, and a driver's failure does not quote the message", async () => {
  const { chat } = await setup();
  for (const tx of [{}, { query: () => 7 }] as any[]) {
    await expect(chat.enqueue("Hello", { tx })).rejects.toMatchObject({ code: "invalid_option" });
  }
  const cause = Object.assign(new Error("no such table"), { code: "42P01" });
  const query = () => Promise.reject(new Error("Failed query, params: Secret", { cause }));
  const error = await chat.enqueue("Secret", { tx: { query } }).catch((thrown) => thrown);
  expect(error.message).toMatch(/^\w+ failed: no such table\.$/);
});

test.runIf(dialect === "postgres" && serverUrl)(
  "an open transaction holds up nothing, and a key that was sent meanwhile is answered once",
  async () => {
    const rig = await setup();
    await rig.chat.send("#1");
    const meanwhile = async (tx: any) => {
      await rig.chat.enqueue("#4", { tx });
      await rig.chat.enqueue("#2", { tx, key: "k" });
      await rig.chat.send("#2", { key: "k" });
      await rig.chat.enqueue("#3");
      await rig.store.workOnce();
    };
    await inTransaction(rig, meanwhile, true);
    await rig.store.workOnce();
    expect(markers(await rig.chat.transcript())).toEqual([1, 2, 3, 4]);
  },
);

// The one place that databases come from. `withDatabase(work)` makes an empty one, calls
// `work({ location, bytesOnDisk, execute })` and removes it. `location` is what `openStore` takes as `database`.
import { randomUUID } from "node:crypto";
import { mkdtempSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import Database from "better-sqlite3";
import { scratchFolder } from "./scratch.mjs";

const POSTGRES_URL = process.env.TIDEMARK_BENCH_POSTGRES_URL;

export const sqlite = {
  name: "SQLite",
  async withDatabase(work) {
    const folder = mkdtempSync(join(scratchFolder(), "db-"));
    const location = join(folder, "store.db");
    try {
      return await work({
        location,
        bytesOnDisk: async () => checkpointedSize(location),
        execute: async (sql) => new Database(location).exec(sql).close(),
      });
    } finally {
      rmSync(folder, { recursive: true });
    }
  },
};

export const postgres = {
  name: "PostgreSQL",
  async withDatabase(work) {
    const name = `tidemark_bench_${randomUUID().replaceAll("-", "")}`;
    const url = new URL(POSTGRES_URL);
    url.pathname = name;
    await queryOnce(POSTGRES_URL, `CREATE DATABASE ${name}`);
    try {
      return await work({
        location: url.href,
        bytesOnDisk: () => sizeOfTables(url.href),
        execute: (sql) => queryOnce(url.href, sql),
      });
    } finally {
      await queryOnce(POSTGRES_URL, `DROP DATABASE ${name}`);
    }
  },
};

export const dialects = POSTGRES_URL ? [sqlite, postgres] : [sqlite];

/** The size of the file with its write-ahead log folded in, and no VACUUM. */
function checkpointedSize(file) {
  const db = new Database(file);
  const [{ busy }] = db.pragma("wal_checkpoint(TRUNCATE)");
  db.close();
  if (busy) throw new Error("The database is still in use, so its size is unknown.");
  return statSync(file).size;
}

async function sizeOfTables(url) {
  const sql = "SELECT sum(pg_total_relation_size(relid)) AS bytes FROM pg_stat_user_tables";
  return Number((await queryOnce(url, sql)).rows[0].bytes);
}

async function queryOnce(url, sql) {
  const { default: pg } = await import("pg");
  const client = new pg.Client(url);
  await client.connect();
  try {
    return await client.query(sql);
  } finally {
    await client.end();
  }
}

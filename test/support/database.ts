import { randomUUID } from "node:crypto";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { PGlite } from "@electric-sql/pglite";
import Database from "better-sqlite3";
import pg from "pg";

export interface TestDatabase {
  /** What `openStore` takes. */
  source: any;
  /** What another process can open. */
  address: string | undefined;
  query(sql: string): Promise<any[]>;
  drop(): Promise<void>;
}

export const dialect = process.env.TIDEMARK_TEST_DIALECT === "postgres" ? "postgres" : "sqlite";
export const serverUrl = process.env.TIDEMARK_TEST_POSTGRES_URL;

/** An empty database of the dialect under test. */
export function createDatabase(): Promise<TestDatabase> {
  if (dialect === "sqlite") return createFile();
  return serverUrl ? createServerSchema(serverUrl) : createPglite();
}

export async function createFile(): Promise<TestDatabase> {
  const folder = mkdtempSync(join(tmpdir(), "tidemark-"));
  const path = join(folder, "test.db");
  let db: Database.Database | undefined;
  return {
    source: path,
    address: path,
    async query(sql) {
      const statement = (db ??= new Database(path)).prepare(sql);
      return statement.reader ? statement.all() : [statement.run()];
    },
    async drop() {
      db?.close();
      rmSync(folder, { recursive: true });
    },
  };
}

let pglite: PGlite | undefined;

/** PGlite takes seconds to start, so a file's tests share one and empty it in turn. */
export async function createPglite(): Promise<TestDatabase> {
  const db = (pglite ??= new (await import("@electric-sql/pglite")).PGlite());
  await db.exec("drop schema public cascade; create schema public");
  return {
    source: db,
    address: undefined,
    query: async (sql) => (await db.query(sql)).rows,
    drop: async () => {},
  };
}

async function createServerSchema(server: string): Promise<TestDatabase> {
  const schema = `test_${randomUUID().replaceAll("-", "")}`;
  const url = new URL(server);
  url.searchParams.set("options", `-csearch_path=${schema}`);
  const pool = new pg.Pool({ connectionString: url.href, max: 1 }).on("error", () => {});
  await pool.query(`create schema ${schema}`);
  return {
    source: url.href,
    address: url.href,
    query: async (sql) => (await pool.query(sql)).rows,
    async drop() {
      await pool.query(`drop schema ${schema} cascade`);
      await pool.end();
    },
  };
}

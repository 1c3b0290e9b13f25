import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import Database from "better-sqlite3";

export interface TestDatabase {
  /** What `openStore` takes. */
  source: any;
  /** What another process can open. */
  address: string | undefined;
  query(sql: string): Promise<any[]>;
  drop(): Promise<void>;
}

export const dialect = "sqlite";

export async function createDatabase(): Promise<TestDatabase> {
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

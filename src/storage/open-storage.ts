import { openSqlite } from "./sqlite/open-sqlite.ts";
import type { Storage, StorageOptions } from "./storage.ts";

export function openStorage(database: string, options: StorageOptions): Promise<Storage> {
  return openSqlite(database, options);
}

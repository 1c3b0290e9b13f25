import { openStorage } from "../storage/open-storage.ts";
import { check, checkedClock, SCHEMAS } from "./check-options.ts";
import type { StoreOptions } from "./options.ts";
import { baseHandleOptions, extendHandleOptions } from "./handle-options.ts";
import { Store } from "./store.ts";

/**
 * Opens a store, creating or upgrading its tables unless `schema` is `"verify"`.
 *
 * @example
 * ```ts
 * import Anthropic from "@anthropic-ai/sdk";
 * import { openStore } from "tidemark";
 *
 * const store = await openStore({
 *   database: "chats.db",
 *   client: new Anthropic(),
 *   params: { model: "claude-opus-5-5", max_tokens: 4096 },
 * });
 * ```
 */
export async function openStore(options: StoreOptions): Promise<Store> {
  check(SCHEMAS.store, options, "openStore");
  const { database, durability = "full", schema = "migrate", leaseMs = 15_000, waitMs = 60_000 } = options;
  const handleOptions = extendHandleOptions(
    baseHandleOptions(options.onSettingsChange === "keep"),
    options,
    "store",
  );
  const clock = options.clock && checkedClock(options.clock);
  const storage = await openStorage(database, { durability, schema, waitMs, clock });
  return new Store(storage, handleOptions, { ...options, leaseMs, waitMs });
}

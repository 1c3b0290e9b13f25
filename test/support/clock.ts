import { PostgresStorage } from "../../src/storage/postgres/postgres-storage.ts";
import { SqliteStorage } from "../../src/storage/sqlite/sqlite-storage.ts";

let offset = 0;

for (const { prototype } of [SqliteStorage, PostgresStorage]) {
  // oxlint-disable-next-line typescript/unbound-method -- called with its own `this` below.
  const { now } = prototype;
  prototype.now = function () {
    return now.call(this as never) + offset;
  };
}

/** Moves the database's clock, as every store in this process sees it. Timers are left alone. */
export function advanceClock(ms: number) {
  offset += ms;
}

export function resetClock() {
  offset = 0;
}

export const MINUTE = 60_000;
export const DAY = 24 * 60 * MINUTE;

import { openPostgresFloor } from "./postgres-floor.mjs";
import { openSqliteFloor } from "./sqlite-floor.mjs";
import { openTidemark } from "./tidemark.mjs";

/** Each takes `(location, durability)`, and gives the store that workloads/operations.mjs describes. */
export const STORES = {
  Tidemark: openTidemark,
  Floor: (location, durability) =>
    /^postgres(ql)?:/.test(location) ? openPostgresFloor(location) : openSqliteFloor(location, durability),
};

import { compare } from "../harness/rounds.mjs";
import { scaled } from "../harness/settings.mjs";
import { STORES } from "../stores/index.mjs";
import { OPERATIONS, warmUp } from "./operations.mjs";

const SAMPLES = { 20: 200, 200: 100, 2000: 30 };
// Each of these needs a conversation of its own to be written first.
const COLD_SAMPLES = { 20: 100, 200: 15, 2000: 5 };

export async function warmUpStores(dialect) {
  for (const open of Object.values(STORES)) {
    await dialect.withDatabase(({ location }) =>
      warmUp(() => open(location, "normal"), { samples: scaled(2000) }),
    );
  }
}

/** Compares Tidemark with the dialect's floor on one operation, at equal durability. */
export function againstFloor(dialect, { operation, size, durability, content }) {
  const samples = scaled((operation === "cold load" ? COLD_SAMPLES : SAMPLES)[size]);
  const contender = (open) => () =>
    dialect.withDatabase(({ location }) =>
      OPERATIONS[operation](() => open(location, durability), { size, samples, content }),
    );
  return compare({ Tidemark: contender(STORES.Tidemark), Floor: contender(STORES.Floor) });
}

import { closing } from "./closing.mjs";
import { format, printTable, ratioCells } from "./report.mjs";
import { compare } from "./rounds.mjs";
import { openStore } from "tidemark";

/** Times each call in a small store and in a large one, which `fill(database, size)` makes, and prints the ratios. */
export function compareSizes(dialect, { title, sizes: [few, many], fill, calls, time, atMost }) {
  const withStore = (size, work) =>
    dialect.withDatabase(async (database) => {
      await fill(database, size);
      return closing(openStore({ database: database.location }), work);
    });

  return withStore(few, (smallStore) =>
    withStore(many, async (largeStore) => {
      const rows = [];
      for (const [name, call] of Object.entries(calls)) {
        const { small, large } = await compare({
          small: () => time(smallStore, call),
          large: () => time(largeStore, call),
        });
        rows.push({
          Call: name,
          [`Among ${format(few)}`]: small.median,
          [`Among ${format(many)}`]: large.median,
          ...ratioCells(large.median / small.median, { atMost }),
        });
      }
      printTable(`${title}: ${dialect.name}`, rows);
    }),
  );
}

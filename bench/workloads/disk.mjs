import { ratioCells } from "../harness/report.mjs";
import { STORES } from "../stores/index.mjs";
import { converse } from "./operations.mjs";

/** The cells for what one conversation adds to an empty database, against the JSON of its messages. */
export async function diskCells(dialect, { turns, content }, target) {
  const sizeAfter = (open, count) =>
    dialect.withDatabase(async ({ location, bytesOnDisk }) => {
      const payload = await converse(() => open(location, "normal"), { turns: count, content });
      return { payload, bytes: await bytesOnDisk() };
    });
  const growth = async (open) => {
    const [empty, used] = [await sizeAfter(open, 0), await sizeAfter(open, turns)];
    return { payload: used.payload, empty: empty.bytes, added: used.bytes - empty.bytes };
  };
  const [ours, floor] = [await growth(STORES.Tidemark), await growth(STORES.Floor)];
  return {
    Turns: turns,
    Payload: ours.payload,
    "Tidemark adds": ours.added,
    ...ratioCells(ours.added / ours.payload, target),
    "Floor adds": floor.added,
    "Our empty tables": ours.empty,
  };
}

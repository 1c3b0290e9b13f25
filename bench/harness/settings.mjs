import { parseArgs } from "node:util";

const { values } = parseArgs({
  options: { only: { type: "string" }, rounds: { type: "string" }, quick: { type: "boolean" } },
});

/** A smoke test: it shows that every measurement runs, and its figures mean little. */
export const quick = values.quick ?? false;

export const rounds = Number(values.rounds ?? (quick ? 1 : 5));
if (!Number.isInteger(rounds) || rounds < 1) throw new Error("--rounds takes a whole number above 0.");

/** How much of something to do: all of it, or a fifth under --quick. */
export const scaled = (amount) => (quick ? Math.ceil(amount / 5) : amount);

/** The names that --only asks for, or all of them. */
export function choose(names) {
  const chosen = values.only?.split(",") ?? names;
  const unknown = chosen.filter((name) => !names.includes(name));
  if (unknown.length === 0) return chosen;
  throw new Error(`--only does not know ${unknown.join(", ")}. Choose from ${names.join(", ")}.`);
}

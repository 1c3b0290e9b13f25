import { TidemarkError } from "../index.ts";
import { isoDay } from "./format.ts";

/** A page's query parameters. An empty one, as a form sends for a blank field, counts as absent. */
export class Query {
  readonly #params: URLSearchParams;

  constructor(url: string) {
    this.#params = new URL(url).searchParams;
  }

  text(name: string): string | undefined {
    return this.#params.get(name) || undefined;
  }

  required(name: string): string {
    return this.text(name) ?? refuse(name, "is missing");
  }

  whole(name: string): number | undefined {
    const text = this.text(name);
    if (text === undefined) return undefined;
    return /^\d{1,9}$/.test(text) ? Number(text) : refuse(name, "must be a whole number");
  }

  /** The first choice is the default. */
  oneOf<const Choice extends string>(name: string, choices: readonly [Choice, ...Choice[]]): Choice {
    const text = this.text(name) ?? choices[0];
    return choices.find((choice) => choice === text) ?? refuse(name, `must be one of ${choices.join(", ")}`);
  }

  /** The start of a day, in UTC. */
  day(name: string): Date | undefined {
    const text = this.text(name);
    if (text === undefined) return undefined;
    const date = new Date(`${text}T00:00:00Z`);
    const isDay = !Number.isNaN(date.getTime()) && isoDay(date) === text;
    return isDay && text >= "1970" ? date : refuse(name, "must be a day since 1970, as YYYY-MM-DD");
  }
}

export function refuse(name: string, problem: string): never {
  throw new TidemarkError("invalid_option", `The parameter "${name}" ${problem}.`);
}

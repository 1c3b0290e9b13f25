import { InvalidArgumentError, Option } from "commander";
import type { MetadataFilter } from "../index.ts";

/** For a conversation that is given a model and no limit. */
export const DEFAULT_MAX_TOKENS = 8192;

const UNIT_MS = { s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000, w: 604_800_000 };
const MAX_DURATION_MS = 10_000 * UNIT_MS.d;
const DURATION = /^(\d+)([smhdw])$/;
const DATE = /^(\d{4}-\d\d-\d\d)(T\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:\d\d))?$/;
const METADATA = /^(.+?)(?::=(true|false|null|-?\d+(?:\.\d+)?)|(?<!:)=(.*))$/s;

export function wholeNumber(text: string): number {
  if (!/^\d{1,15}$/.test(text)) throw new InvalidArgumentError("Give a whole number, in digits only.");
  return Number(text);
}

export function positiveNumber(text: string): number {
  const number = wholeNumber(text);
  if (number === 0) throw new InvalidArgumentError("Give a number above 0.");
  return number;
}

/** In milliseconds. The unit is required: a bare `30` that meant days must never prune by seconds. */
export function duration(text: string): number {
  const [, count, unit] = DURATION.exec(text) ?? [];
  if (!unit) throw new InvalidArgumentError("Give a number and one of s, m, h, d or w, such as 30d.");
  const ms = Number(count) * UNIT_MS[unit as keyof typeof UNIT_MS];
  if (ms > MAX_DURATION_MS) throw new InvalidArgumentError("Give at most 10000d.");
  return ms;
}

/** A day in UTC, a time with its zone, or a duration before now. */
export function moment(text: string): Date {
  if (DURATION.test(text)) return new Date(Date.now() - duration(text));
  const day = DATE.exec(text)?.[1];
  // `Date` would read 30 February as a day in March.
  if (day && new Date(day).toJSON()?.startsWith(day) && !Number.isNaN(Date.parse(text))) {
    return new Date(text);
  }
  throw new InvalidArgumentError(
    "Give a date such as 2027-01-31 or 2027-01-31T09:00Z, or an age such as 7d.",
  );
}

export function metadataOption(): Option {
  const description = "only with this metadata; key:=value for a number, a boolean or null (repeatable)";
  return new Option("--metadata <key=value>", description).argParser(addMetadata);
}

function addMetadata(pair: string, filter: MetadataFilter | undefined): MetadataFilter {
  const [, key, literal, text] = METADATA.exec(pair) ?? [];
  if (!key) throw new InvalidArgumentError("Give key=text, or key:=value for a number, a boolean or null.");
  if (filter && Object.hasOwn(filter, key)) throw new InvalidArgumentError("Give each key once.");
  return { ...filter, [key]: text ?? (JSON.parse(literal!) as number | boolean | null) };
}

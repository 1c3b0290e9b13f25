const FULL = new Intl.NumberFormat("en-US");
const BRIEF = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 3 });
const RELATIVE = new Intl.RelativeTimeFormat("en-US");

export const DAY_MS = 86_400_000;
const UNITS = [
  ["year", 365 * DAY_MS],
  ["month", 30 * DAY_MS],
  ["day", DAY_MS],
  ["hour", 3_600_000],
  ["minute", 60_000],
] as const;

/** 12,345 */
export function full(value: number): string {
  return FULL.format(value);
}

/** 12.3K */
export function brief(value: number): string {
  return BRIEF.format(value);
}

export function counted(count: number, noun: string): string {
  return `${full(count)} ${noun}${count === 1 ? "" : "s"}`;
}

export function isoDay(date: Date): string {
  return date.toISOString().slice(0, 10);
}

export function utcTime(date: Date): string {
  return `${date.toISOString().slice(0, 19).replace("T", " ")} UTC`;
}

export function relativeTime(date: Date): string {
  const ahead = date.getTime() - Date.now();
  const [unit, ms] = UNITS.find(([, length]) => Math.abs(ahead) >= length) ?? [];
  if (unit) return RELATIVE.format(Math.trunc(ahead / ms), unit);
  return ahead > 1000 ? "in under a minute" : "just now";
}

/** The start of the text, on one line. */
export function excerpt(text: string, length: number): string {
  return text.slice(0, length).replace(/\s+/g, " ") + (text.length > length ? "…" : "");
}

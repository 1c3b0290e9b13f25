/** Groups digits the same way in every locale, so that output can be compared. */
export function number(value: number): string {
  return value.toLocaleString("en-US");
}

export function count(value: number, noun: string): string {
  return `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
}

/** In UTC, to the second. */
export function time(date: Date): string {
  return date.toISOString().replace(/\.\d+Z$/, "Z");
}

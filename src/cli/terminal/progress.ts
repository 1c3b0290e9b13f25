const REDRAW_MS = 100;
const ERASE_LINE = "\r\u001b[K";

let drawnAt: number | undefined;

/** Keeps one line of our own words and counts up to date, on a terminal only. */
export function showProgress(text: string): void {
  const { stderr } = process;
  if (!stderr.isTTY || process.env.TERM === "dumb") return;
  const now = performance.now();
  if (drawnAt !== undefined && now - drawnAt < REDRAW_MS) return;
  drawnAt = now;
  // A line that wrapped could not be erased.
  stderr.write(ERASE_LINE + text.slice(0, (stderr.columns || 80) - 1));
}

export function clearProgress(): void {
  if (drawnAt !== undefined) process.stderr.write(ERASE_LINE);
  drawnAt = undefined;
}

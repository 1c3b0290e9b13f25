import { fstatSync } from "node:fs";
import { clearProgress } from "./progress.ts";
import { safeJson, safeText } from "./safe-text.ts";

// Commands write only through this file, so none can forget to make its text safe.

/** Any other output may end up on the screen, even through a pipe, and must not run into the progress line. */
export const OUTPUT_IS_FILE: boolean = fstatSync(process.stdout.fd).isFile();

/** Resolves once the text is written, so a slow reader slows the command instead of filling its memory. */
export function write(text: string): Promise<void> {
  if (!OUTPUT_IS_FILE) clearProgress();
  return new Promise((resolve, reject) => {
    process.stdout.write(safeText(text), (error) => (error ? reject(error) : resolve()));
  });
}

export function print(text: string): Promise<void> {
  return write(`${text}\n`);
}

export function printJson(value: unknown): Promise<void> {
  return print(safeJson(value));
}

/** Says something that is not the result, on standard error. */
export function note(text: string): void {
  clearProgress();
  process.stderr.write(`${safeText(text)}\n`);
}

/** `process.exit` would drop whatever a pipe has not taken yet. */
export async function flush(): Promise<void> {
  clearProgress();
  for (const stream of [process.stdout, process.stderr]) {
    await new Promise((resolve) => stream.write("", resolve));
  }
}

import type { Readable } from "node:stream";
import { LineError, type Located } from "./located.ts";

/** The most that is parsed at once: one line of JSON Lines, or one whole JSON document. */
export const MAX_JSON_MIB = 128;
export const MAX_JSON_BYTES = MAX_JSON_MIB * 1024 * 1024;

const NOT_UTF8 = "The text is not UTF-8. Save the file as UTF-8, not as UTF-16 or a Windows code page.";

const utf8 = new TextDecoder("utf-8", { fatal: true });

/** The lines that are not blank, as text. The decoder drops a byte-order mark. */
export async function* readLines(input: Readable): AsyncGenerator<Located<string>> {
  for await (const { line, value: bytes } of splitLines(input)) {
    const value = decode(bytes, line);
    if (value.trim() !== "") yield { line, value };
  }
}

function decode(bytes: Buffer, line: number): string {
  // No JSON holds a NUL, but UTF-16 is full of them, and they are valid UTF-8.
  if (bytes.includes(0)) throw new LineError(line, NOT_UTF8);
  try {
    return utf8.decode(bytes);
  } catch {
    throw new LineError(line, NOT_UTF8);
  }
}

/** Splits before decoding, so that a bad byte has a line number. Latin-1 gives one character for each byte. */
async function* splitLines(input: Readable): AsyncGenerator<Located<Buffer>> {
  let line = 1;
  let unfinished = "";
  let endedOnReturn = false;
  for await (const chunk of input.setEncoding("latin1") as AsyncIterable<string>) {
    // A chunk may end between the two halves of a CRLF.
    const pieces = (endedOnReturn ? chunk.replace(/^\n/, "") : chunk).split(/\r\n|\r|\n/);
    endedOnReturn = chunk.endsWith("\r");
    pieces[0] = unfinished + pieces[0];
    if (pieces[0].length > MAX_JSON_BYTES) throw tooLarge(line);
    unfinished = pieces.pop()!;
    for (const piece of pieces) yield { line: line++, value: Buffer.from(piece, "latin1") };
  }
  yield { line, value: Buffer.from(unfinished, "latin1") };
}

export function tooLarge(line: number): LineError {
  return new LineError(line, `The JSON passes ${MAX_JSON_MIB} MiB here. Write one message on each line.`);
}

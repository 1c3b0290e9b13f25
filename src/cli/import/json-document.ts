import { parseJson } from "./json-lines.ts";
import { MAX_JSON_BYTES, tooLarge } from "./lines.ts";
import { isFields, LineError, type Fields, type Located } from "./located.ts";

type Lines = readonly Located<string>[];

/** The items of an array, or a request body's `messages` and its other fields. */
export interface JsonDocument {
  items: Located[];
  body?: Fields;
}

export async function readDocument(source: AsyncIterable<Located<string>>): Promise<JsonDocument> {
  const lines: Located<string>[] = [];
  let bytes = 0;
  for await (const each of source) {
    if ((bytes += Buffer.byteLength(each.value)) > MAX_JSON_BYTES) throw tooLarge(each.line);
    lines.push(each);
  }
  const value = parseJson(join(lines));
  if (value === undefined) throw syntaxError(lines);

  const locate = (items: unknown[], key?: string): Located[] => {
    const starts = itemLines(lines, key);
    return items.map((item, index) => ({ line: starts[index] ?? lines[0]!.line, value: item }));
  };
  if (Array.isArray(value)) return { items: locate(value) };
  if (isFields(value) && Array.isArray(value.messages)) {
    return { items: locate(value.messages, "messages"), body: value };
  }
  return { items: [{ line: lines[0]!.line, value }] };
}

/** Where each item starts, in valid JSON that is an array, or an object with one under `key`. */
function itemLines(lines: Lines, key: string | undefined): number[] {
  const starts: number[] = [];
  const itemDepth = key === undefined ? 1 : 2;
  let depth = 0;
  let isWanted = key === undefined;
  let previous = "";
  for (const { line, value } of lines) {
    // With its escapes gone, a string is whatever lies between two quotes.
    for (const [token] of value.replace(/\\./g, "_").matchAll(/"[^"]*"|\S/g)) {
      if (depth === 1 && token === ":") isWanted = previous === `"${key}"`;
      if (isWanted && depth === itemDepth && (previous === "[" || previous === ",")) starts.push(line);
      if (token === "[" || token === "{") depth++;
      if (token === "]" || token === "}") depth--;
      previous = token;
    }
  }
  return starts;
}

/** `JSON.parse` does not always say where it failed, so this bisects for the first line that it refuses. */
function syntaxError(lines: Lines): LineError {
  if (canContinue(join(lines))) {
    return new LineError(lines.at(-1)!.line, "The JSON is not finished, so the file was cut short.");
  }
  let [good, bad] = [0, lines.length];
  while (bad - good > 1) {
    const middle = Math.floor((good + bad) / 2);
    if (canContinue(join(lines.slice(0, middle)))) good = middle;
    else bad = middle;
  }
  const problem =
    parseJson(join(lines.slice(0, good))) === undefined
      ? "This is not valid JSON. Look here or just before for a comment, a code fence, or a stray or missing comma."
      : "There is more after the end of the JSON. A file holds one conversation.";
  return new LineError(lines[good]!.line, problem);
}

/** Whether the text is JSON, or could be the start of some. */
function canContinue(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch (error) {
    const { message } = error as SyntaxError;
    const position = /JSON at position (\d+)/.exec(message)?.[1];
    return message.startsWith("Unexpected end") || Number(position) >= text.length;
  }
}

function join(lines: Lines): string {
  return lines.map(({ value }) => `${value}\n`).join("");
}

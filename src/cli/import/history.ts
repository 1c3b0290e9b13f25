import type { Readable } from "node:stream";
import type { Params } from "../../index.ts";
import { readClaudeCodeLog } from "./claude-code.ts";
import { readDocument } from "./json-document.ts";
import { parseJson, readJsonLines } from "./json-lines.ts";
import { readLines } from "./lines.ts";
import { isFields, LineError, type Fields, type Located } from "./located.ts";
import { paramsOf } from "./request-body.ts";

/** A file of any format, as records for `chat.import()`. */
export interface History {
  records: AsyncIterable<Located>;
  params: Params;
  /** What was left out or mended. It is complete once the records have been read. */
  warnings: string[];
}

const UNKNOWN_FORMAT =
  "This is not a message with a `role`, a request body with `messages`, an export or a Claude Code log.";

/** Tells the format from the content, never from the file's name. */
export async function readHistory(input: Readable): Promise<History> {
  const warnings: string[] = [];
  const warn = (warning: string): void => void warnings.push(warning);
  const { values, body } = await readValues(input);
  const [first, all] = await peek(values);
  if (!isFields(first.value)) throw new LineError(first.line, UNKNOWN_FORMAT);

  const { role, type } = first.value;
  const params = body ? paramsOf(body, warn) : {};
  if (role !== undefined) return { records: wrapMessages(all), params, warnings };
  if (type === "conversation" || type === "message") return { records: all, params, warnings };
  // A log may open with any of many kinds of line, and each release adds more.
  if (typeof type === "string") return { records: readClaudeCodeLog(all, warn), params, warnings };
  throw new LineError(first.line, UNKNOWN_FORMAT);
}

/** A first line that is a whole object, and no request body, opens JSON Lines. The rest is one document. */
async function readValues(input: Readable): Promise<{ values: AsyncGenerator<Located>; body?: Fields }> {
  const [first, lines] = await peek(readLines(input));
  const opening = first.value.trimStart().startsWith("{") ? parseJson(first.value) : undefined;
  if (isFields(opening) && !Array.isArray(opening.messages)) return { values: readJsonLines(lines) };
  const { items, ...rest } = await readDocument(lines);
  return { values: streamOf(items), ...rest };
}

/** The library takes the AI SDK's messages as they are, and any other inside a record. */
async function* wrapMessages(messages: AsyncIterable<Located>): AsyncGenerator<Located> {
  for await (const { line, value } of messages) {
    if (isFields(value) && Array.isArray(value.parts)) {
      yield { line, value };
      continue;
    }
    // As an unknown field it would be kept, and the call would be lost to the model without a word.
    if (isFields(value) && value.tool_calls) {
      throw new LineError(
        line,
        "This has `tool_calls`, which is another API's format. Convert them to `tool_use` blocks.",
      );
    }
    yield { line, value: { type: "message", message: value } };
  }
}

/** The first item, and the stream with that item put back. */
async function peek<Item>(items: AsyncGenerator<Item>): Promise<[Item, AsyncGenerator<Item>]> {
  const first = await items.next();
  if (first.done) throw new Error("The file holds no messages.");
  return [first.value, prepend(first.value, items)];
}

async function* prepend<Item>(first: Item, rest: AsyncIterable<Item>): AsyncGenerator<Item> {
  yield first;
  yield* rest;
}

async function* streamOf<Item>(items: Item[]): AsyncGenerator<Item> {
  yield* items;
}

import { LineError, type Located } from "./located.ts";

export async function* readJsonLines(lines: AsyncIterable<Located<string>>): AsyncGenerator<Located> {
  for await (const { line, value: text } of lines) {
    const value = parseJson(text);
    if (value === undefined) {
      throw new LineError(line, "This is not valid JSON, or was cut short. Each line holds one whole value.");
    }
    yield { line, value };
  }
}

/** Undefined if it is not JSON. The parser's own message is dropped, because it quotes the text. */
export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

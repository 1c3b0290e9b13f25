/** Something that was read from a file, and the line on which it starts. */
export interface Located<Value = unknown> {
  line: number;
  value: Value;
}

export type Fields = Record<string, unknown>;

/** A fault in the file. It names the place and never quotes it, as that would be conversation text. */
export class LineError extends Error {
  /** `item` counts from 1, among the messages that share the line. */
  constructor(line: number, problem: string, item?: number) {
    super(`Line ${line}${item === undefined ? "" : `, message ${item}`}: ${problem}`);
  }
}

export function isFields(value: unknown): value is Fields {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

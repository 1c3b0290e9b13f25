import { createHash } from "node:crypto";
import { TidemarkError, type ErrorCode } from "../errors.ts";
import { LIMITS } from "../limits.ts";

/** Parses stored JSON into a value that every reader can share. */
export function parseFrozen<T>(json: string): T {
  return freeze(JSON.parse(json), 0) as T;
}

/**
 * Takes a caller's value as the API would receive it: its JSON, and a frozen copy that later changes to
 * the original cannot reach. `subject` names the value in errors.
 */
export function capture<T>(
  value: T,
  subject: string,
  code: ErrorCode,
  maxBytes: number = LIMITS.messageBytes,
): { json: string; copy: T } {
  try {
    const json = JSON.stringify(value);
    // A UTF-16 unit takes at most three bytes, so most values need no exact count.
    if (json.length * 3 > maxBytes && Buffer.byteLength(json) > maxBytes) {
      const limit = maxBytes < 2 ** 20 ? `${maxBytes / 1024} KiB` : `${maxBytes / 2 ** 20} MiB`;
      throw new TidemarkError("limit_exceeded", `${subject} is larger than ${limit}. Shorten or split it.`);
    }
    return { json, copy: parseFrozen<T>(json) };
  } catch (error) {
    if (error instanceof TidemarkError) throw error;
    if (error instanceof RangeError) {
      const problem = `${subject} is too large, or nested more than ${LIMITS.nesting} levels deep`;
      throw new TidemarkError("limit_exceeded", `${problem}. Shorten or flatten it.`);
    }
    // The engine's own message quotes property names, which may be conversation text.
    throw new TidemarkError(code, `${subject} is not JSON. Remove any circular reference or BigInt from it.`);
  }
}

function freeze(value: unknown, depth: number): unknown {
  if (typeof value !== "object" || value === null) return value;
  if (depth >= LIMITS.nesting) throw new RangeError("Nested too deeply");
  if (Array.isArray(value)) for (const item of value) freeze(item, depth + 1);
  else for (const key in value) freeze((value as Record<string, unknown>)[key], depth + 1);
  return Object.freeze(value);
}

// JSON.stringify escapes a surrogate only when it is unpaired. Matching escaped backslashes too keeps a
// literal `\ud83d` in someone's text from being taken for one.
const BACKSLASH_OR_SURROGATE = /\\\\|\\ud[89a-f][0-9a-f]{2}/g;

/** Replaces each half of a split emoji, which the API refuses as invalid JSON, with U+FFFD. */
export function repairSurrogates(json: string): string {
  if (!json.includes("\\ud")) return json;
  return json.replace(BACKSLASH_OR_SURROGATE, (escape) => (escape.length === 2 ? escape : "\ufffd"));
}

export function digest(value: unknown): string {
  return createHash("sha256").update(JSON.stringify(value)).digest("base64url").slice(0, 22);
}

/** A shallow copy without the given keys. */
export function omit<T extends object, K extends string>(value: T, ...keys: K[]): Omit<T, K> {
  const copy = { ...value } as Record<string, unknown>;
  for (const key of keys) delete copy[key];
  return copy as Omit<T, K>;
}

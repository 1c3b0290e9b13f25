import { randomUUID } from "node:crypto";
import { closeSync, openSync, readSync, unlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Write } from "../storage/records.ts";

const MAX_HELD_LENGTH = 16 * 1024 * 1024;

/**
 * Holds the writes of one commit that may not fit in memory. They are gathered first, so that no
 * transaction stays open while a slow source is read, and can be read again if the commit is retried.
 */
export class Spool implements Iterable<Write> {
  #held: Write[] = [];
  #heldLength = 0;
  #file: number | undefined;
  readonly #spilledBytes: number[] = [];

  add(write: Write, length: number): void {
    this.#held.push(write);
    this.#heldLength += length;
    if (this.#heldLength < MAX_HELD_LENGTH) return;
    const bytes = Buffer.from(JSON.stringify(this.#held));
    writeFileSync((this.#file ??= openNameless()), bytes);
    this.#spilledBytes.push(bytes.length);
    [this.#held, this.#heldLength] = [[], 0];
  }

  *[Symbol.iterator](): Generator<Write> {
    let position = 0;
    for (const length of this.#spilledBytes) {
      const bytes = Buffer.allocUnsafe(length);
      position += readSync(this.#file!, bytes, 0, length, position);
      yield* JSON.parse(bytes.toString()) as Write[];
    }
    yield* this.#held;
  }

  close(): void {
    if (this.#file !== undefined) closeSync(this.#file);
  }
}

/** It holds conversation text, so not even a kill may leave it behind. */
function openNameless(): number {
  const path = join(tmpdir(), `tidemark-${randomUUID()}`);
  const file = openSync(path, "wx+", 0o600);
  unlinkSync(path);
  return file;
}

import type { Piece } from "./pieces.ts";

/** Where a request's history and the stored one run together. Both ends are the index after the last shared piece. */
export interface Overlap {
  readonly length: number;
  readonly givenEnd: number;
  readonly storedEnd: number;
}

/**
 * Finds the place in the stored history at which the request's starts. People repeat themselves, so there may be
 * several. The longest wins, but one that reaches the stored end gets a lead of one piece, as it discards nothing.
 */
export function align(given: readonly Piece[], stored: readonly Piece[]): Overlap | undefined {
  const lengths = prefixLengths([...given.map(({ mark }) => mark), "", ...stored.map(({ mark }) => mark)]);
  let best: Overlap | undefined;
  let bestScore = 0;
  for (let start = 0; start < stored.length; start++) {
    const length = lengths[given.length + 1 + start]!;
    const score = length + (start + length === stored.length ? 1.5 : 0);
    if (length === 0 || score < bestScore) continue;
    best = { length, givenEnd: length, storedEnd: start + length };
    bestScore = score;
  }
  return best;
}

/** For a request that still has the start of a history whose oldest rows have been pruned. */
export function alignPastPruned(given: readonly Piece[], stored: readonly Piece[]): Overlap | undefined {
  // Here it is the stored history that starts somewhere inside the other.
  const reversed = align(stored, given);
  return reversed && { length: reversed.length, givenEnd: reversed.storedEnd, storedEnd: reversed.givenEnd };
}

/**
 * Some frameworks leave old tool calls and their results out of what they resend. That is no edit. So a request
 * reaches the stored end if it has the last reply, and before that all that the user said, in order.
 */
export function alignWithoutCalls(given: readonly Piece[], stored: readonly Piece[]): Overlap | undefined {
  const last = stored.at(-1);
  // Without the calls between them, the texts of a loop's replies run together.
  const isLast = ({ mark, text }: Piece): boolean =>
    mark === last?.mark || (!!last?.text && text.endsWith(last.text));
  const givenEnd = given.findLastIndex(isLast) + 1;
  const said = stored.filter(({ role }) => role !== "assistant");
  let skipped = 0;
  for (const piece of given.slice(0, givenEnd).reverse()) {
    if (piece.role === "assistant") continue;
    for (; said.at(-1)?.isResult && said.at(-1)!.mark !== piece.mark; skipped++) said.pop();
    if (said.pop()?.mark !== piece.mark) return undefined;
  }
  return skipped > 0 ? { length: givenEnd, givenEnd, storedEnd: stored.length } : undefined;
}

/** For each index, how many items from there on equal those at the start. This is the Z algorithm, in linear time. */
function prefixLengths(items: readonly string[]): number[] {
  const lengths = items.map(() => 0);
  for (let index = 1, left = 0, right = 0; index < items.length; index++) {
    let length = index < right ? Math.min(right - index, lengths[index - left]!) : 0;
    while (index + length < items.length && items[length] === items[index + length]) length++;
    lengths[index] = length;
    if (index + length > right) [left, right] = [index, index + length];
  }
  return lengths;
}

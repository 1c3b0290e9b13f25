import type { ConversationOptions, Store } from "tidemark";
import { dialogue } from "./messages.ts";

/** Due by this policy at about 900 tokens, and left for a sweep. */
export const DUE_POLICY = { atTokens: 500, keepTurns: 1, auto: false };

export async function seedFleet(
  store: Store,
  count: number,
  prefix = "c",
  options: ConversationOptions = {},
) {
  const ids = Array.from({ length: count }, (_, index) => `${prefix}${String(index).padStart(5, "0")}`);
  // A few are made one by one, so that they come due in the order of their ids.
  const atOnce = count > 20 ? 100 : 1;
  for (let from = 0; from < count; from += atOnce) {
    const seed = (id: string) =>
      store.conversation(id, { compaction: DUE_POLICY, ...options }).append(dialogue(8, { tokens: 100 }));
    await Promise.all(ids.slice(from, from + atOnce).map(seed));
  }
  return ids;
}

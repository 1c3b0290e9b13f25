import { openStore } from "tidemark";
import { closing } from "../harness/closing.mjs";
import { PARAMS } from "./canned-replies.mjs";
import { history } from "./content.mjs";

const AT_ONCE = 50;

/** Stores conversations of 20 messages that are due by their own policy. */
export function seedDue(location, count) {
  const compaction = { atTokens: 4000, auto: false };
  return closing(
    openStore({ database: location, params: PARAMS, compaction, durability: "normal" }),
    async (store) => {
      const messages = history(20);
      for (let made = 0; made < count; made += AT_ONCE) {
        const ids = Array.from({ length: Math.min(AT_ONCE, count - made) }, (_, n) => `due-${made + n}`);
        await Promise.all(ids.map((id) => store.conversation(id).append(messages)));
      }
    },
  );
}

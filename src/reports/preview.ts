import { parseFlags, parseMessage } from "../conversation/codec.ts";
import { contentOf } from "../history/row.ts";
import { scanRows } from "../storage/queries/transcript.ts";
import type { ConversationRecord } from "../storage/records.ts";
import type { Sql } from "../storage/storage.ts";

const PREVIEW_CHARACTERS = 200;
/** A long tool loop may have no text. Its conversation must not slow down the whole list. */
const MAX_ROWS = 20;

/** The start of the last thing that the user or the model wrote, on one line. */
export async function readPreview(db: Sql, { id }: ConversationRecord): Promise<string | null> {
  let rows = 0;
  for await (const page of scanRows(db, id, { order: "desc" }, 1)) {
    for (const row of page) {
      if (row.role === "system" || parseFlags(row.flags).restates) continue;
      const text = contentOf(parseMessage(row))
        .flatMap((block) => (block.type === "text" ? block.text : []))
        .join(" ")
        .trim();
      // Split by code points, so that it does not end in half an emoji.
      if (text) {
        return Array.from(text.slice(0, 4 * PREVIEW_CHARACTERS).replace(/\s+/g, " "))
          .slice(0, PREVIEW_CHARACTERS)
          .join("");
      }
    }
    if ((rows += page.length) >= MAX_ROWS) break;
  }
  return null;
}

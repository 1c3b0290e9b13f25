import type { Committer } from "../conversation/committer.ts";
import { hasCode } from "../errors.ts";
import { scanConversations, type OwnerFilter } from "../storage/queries/conversations.ts";
import { exportConversation } from "./export.ts";
import type { ExportRecord } from "./records.ts";

/** The export of each of an owner's conversations, one after another, by id. */
export async function* exportOwned(
  committer: Committer,
  owner: OwnerFilter,
): AsyncGenerator<ExportRecord, void> {
  const { account = null, user = null } = owner;
  for await (const { id } of scanConversations(committer.db, owner, "id")) {
    const wasCached = committer.cached(id) !== undefined;
    const records = exportConversation(committer.limitedTo({ id, account, user }), id);
    const header = await records.next().catch((error: unknown) => {
      // It has been deleted or moved since it was listed.
      if (!hasCode(error, "not_found") && !hasCode(error, "account_mismatch")) throw error;
    });
    if (!header || header.done) continue;
    yield header.value;
    yield* records;
    // An export must not push the busy conversations out of the cache.
    if (!wasCached) committer.forget(id);
  }
}

import { relabel } from "../conversation/rules/code-settings.ts";
import type { Draft } from "../conversation/rules/draft.ts";
import { betweenTurns } from "../turn/between-turns.ts";
import { takeOverTurn } from "../turn/rules/turn-lease.ts";
import { check, metadataJson, SCHEMAS } from "./check-options.ts";
import type { Handle } from "./handle.ts";
import type { ConversationOptions } from "./options.ts";
import { selectQueue } from "../storage/queries/queue.ts";
import { isForeign } from "../turn/rules/queued-turn.ts";
import { updateTurn } from "../turn/rules/turn-record.ts";

export function update(
  { id, runtime, handleOptions }: Handle,
  changes: Pick<ConversationOptions, "metadata" | "account">,
): Promise<void> {
  check(SCHEMAS.update, changes, "update");
  const labels = { metadata: metadataJson(changes.metadata), account: changes.account };
  const write = (draft: Draft): void => relabel(draft, handleOptions.codeSettings, labels);
  if (labels.account === undefined) return runtime.committer.transact(id, write);
  // A move to another account waits, as a running turn would lose the right to store its reply.
  return betweenTurns(runtime, id, async (draft, db) => {
    if (draft.account !== labels.account) {
      takeOverTurn(draft);
      for (const turn of await selectQueue(db, id)) {
        if (!isForeign(turn, draft)) updateTurn(draft, turn.id, { account: labels.account ?? null });
      }
    }
    write(draft);
  });
}

import { parseMetadata, type Metadata } from "../anthropic/client.ts";
import { relabel } from "../conversation/rules/code-settings.ts";
import type { Draft } from "../conversation/rules/draft.ts";
import { reaches } from "../conversation/rules/ownership.ts";
import { notFound } from "../errors.ts";
import { selectQueue } from "../storage/queries/queue.ts";
import { betweenTurns } from "../turn/between-turns.ts";
import { takeOverTurn } from "../turn/rules/turn-lease.ts";
import { updateTurn } from "../turn/rules/turn-record.ts";
import { check, metadataJson, SCHEMAS } from "./check-options.ts";
import type { Handle } from "./handle.ts";
import type { ConversationOptions } from "./options.ts";

export function update(
  { id, runtime, handleOptions }: Handle,
  changes: Pick<ConversationOptions, "metadata" | "account" | "user">,
): Promise<void> {
  check(SCHEMAS.update, changes, "update");
  const { account, user } = changes;
  const labels = { metadata: metadataJson(changes.metadata), account, user };
  const write = (draft: Draft): void => relabel(draft, handleOptions.codeSettings, labels);
  if ((account ?? user) === undefined) return runtime.committer.transact(id, write);
  // A move to another owner waits, as a running turn would lose the right to store its reply.
  return betweenTurns(runtime, id, async (draft, db) => {
    const moved = { account: account ?? draft.account, user: user ?? draft.user };
    if (!reaches(moved, draft)) {
      takeOverTurn(draft);
      for (const turn of await selectQueue(db, id)) {
        if (reaches(turn, draft)) updateTurn(draft, turn.id, moved);
      }
    }
    write(draft);
  });
}

export function patch({ id, runtime }: Handle, changes: Metadata): Promise<void> {
  check(SCHEMAS.patch, changes, "patch");
  const given = parseMetadata(metadataJson(changes)!);
  return runtime.committer.transact(id, (draft) => {
    // A title that comes late must not bring a deleted chat back.
    if (!draft.exists) throw notFound(id);
    const merged = Object.entries({ ...parseMetadata(draft.metadata), ...given });
    const isRemoved = (key: string): boolean => Object.hasOwn(given, key) && given[key] === null;
    draft.metadata = metadataJson(Object.fromEntries(merged.filter(([key]) => !isRemoved(key))))!;
  });
}

import { addTokens, NO_TOKENS, type TokenCounts } from "../history/usage.ts";
import { selectConversationUsage } from "../storage/queries/usage.ts";
import type { CallKind } from "../storage/records.ts";
import type { Sql } from "../storage/storage.ts";

export interface Usage extends TokenCounts {
  calls: number;
}

/** The total, and its two parts. Summaries that failed are billed, and counted. */
export interface ConversationUsage extends Usage {
  turns: Usage;
  compactions: Usage;
}

export async function readUsage(db: Sql, id: string): Promise<ConversationUsage> {
  const sums = await selectConversationUsage(db, id);
  const of = (kind: CallKind): Usage => {
    const found = sums.find((row) => row.kind === kind);
    return { calls: found?.calls ?? 0, ...addTokens(NO_TOKENS, found ?? NO_TOKENS) };
  };
  const [turns, compactions] = [of("turn"), of("compaction")];
  return { calls: turns.calls + compactions.calls, ...addTokens(turns, compactions), turns, compactions };
}

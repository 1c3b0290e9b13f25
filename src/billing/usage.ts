import { addTokens, NO_TOKENS, type TokenCounts } from "./rules/tokens.ts";
import type { MetadataFilter, OwnerFilter } from "../storage/queries/conversations.ts";
import { selectUsageSums, type UsageGroup } from "../storage/queries/usage.ts";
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

export interface UsageOptions extends OwnerFilter {
  /** Default: all but `user`. With none, there is one row, the total. */
  by?: readonly UsageGroup[] | undefined;
  from?: Date | undefined;
  /** Not included. */
  to?: Date | undefined;
  /** Leaves out the usage of deleted conversations, which has only its owners. */
  metadata?: MetadataFilter | undefined;
}

/** The sums for one group, with the fields that were asked for in `by`. */
export interface UsageRow extends Usage {
  /** In UTC, as YYYY-MM-DD. */
  day?: string;
  account?: string | null;
  user?: string | null;
  model?: string;
  kind?: CallKind;
}

export function readStoreUsage(
  db: Sql,
  { by = ["day", "account", "model", "kind"], from, to, ...filter }: UsageOptions,
): Promise<UsageRow[]> {
  return selectUsageSums(db, { ...filter, by: [...new Set(by)], from: from?.getTime(), to: to?.getTime() });
}

export async function readUsage(db: Sql, conversationId: string): Promise<ConversationUsage> {
  const sums = await selectUsageSums<UsageRow>(db, { conversationId, by: ["kind"] });
  const of = (kind: CallKind): Usage => {
    const found = sums.find((row) => row.kind === kind);
    return { calls: found?.calls ?? 0, ...addTokens(NO_TOKENS, found ?? NO_TOKENS) };
  };
  const [turns, compactions] = [of("turn"), of("compaction")];
  return { calls: turns.calls + compactions.calls, ...addTokens(turns, compactions), turns, compactions };
}

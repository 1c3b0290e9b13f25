import type { Envelope, Incoming } from "../../conversation/rules/incoming.ts";
import { estimate } from "../../history/size.ts";
import { billedTokens, contextTokensAfter } from "./tokens.ts";
import type { CallKind, UsageRecord, Ownership } from "../../storage/records.ts";
import type { Draft } from "../../conversation/rules/draft.ts";

/** A call that the API charged for. */
export interface Bill {
  readonly kind: CallKind;
  readonly envelope: Pick<Envelope, "model" | "usage">;
  readonly requestId: string | null;
}

export function recordBill(draft: Draft, bill: Bill): void {
  draft.writes.push({ kind: "usage", record: toUsageRecord(bill, draft, draft.now) });
}

export function toUsageRecord(
  { kind, envelope, requestId }: Bill,
  { account, user }: Ownership,
  now: number,
): UsageRecord {
  const { usage } = envelope;
  // The caller may have removed fields from a reply before appending it.
  const model = envelope.model || "unknown";
  return {
    account,
    user,
    kind,
    model,
    requestId,
    ...billedTokens(usage),
    usage: JSON.stringify(usage),
    createdAt: now,
  };
}

/** Replaces the estimated size with the one that a reply reports. `later` are the rows after that reply. */
export function trustUsage(draft: Draft, reply: Incoming, later: readonly Incoming[] = []): void {
  const reported = contextTokensAfter(reply.message, reply.envelope?.usage);
  if (reported === undefined || reply.flags.stop === "discarded") return;
  const tokens = later.reduce((total, { message }) => total + estimate(message).tokens, reported);
  draft.size = { ...draft.size, tokens };
}

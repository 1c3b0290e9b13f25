import { CLOCK_SLACK_MS, type ConversationRecord } from "../../storage/records.ts";
import type { Draft } from "./draft.ts";

// A deadline that was set while the clock ran a day fast would hold for a day after the clock is corrected.

/** Whether the conversation was last written in what is now the future. */
export function isFromTheFuture({ writtenAt }: Pick<ConversationRecord, "writtenAt">, now: number): boolean {
  return writtenAt !== null && writtenAt > now + CLOCK_SLACK_MS;
}

/** Moves every deadline back as far as the clock went, so that each has the time left that it had. */
export function followClockBack(draft: Draft): void {
  const jump = draft.base.conversation!.writtenAt! - draft.now;
  const { turn, compactionLease, backoff, withheld } = draft.state;
  const earlier = (time: number): number => Math.max(0, time - jump);
  draft.patch({
    turn: turn && { ...turn, expiresAt: earlier(turn.expiresAt) },
    compactionLease: compactionLease && { ...compactionLease, expiresAt: earlier(compactionLease.expiresAt) },
    backoff: backoff && { ...backoff, until: earlier(backoff.until), firmUntil: earlier(backoff.firmUntil) },
    ...(withheld && {
      withheld: withheld.map((item) => (item.retryAt ? { ...item, retryAt: earlier(item.retryAt) } : item)),
    }),
  });
}

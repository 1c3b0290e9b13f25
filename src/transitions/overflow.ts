import { TidemarkError } from "../errors.ts";
import { sentEntries } from "../history/history.ts";
import type { Fault } from "../history/fault.ts";
import { estimate, estimateEntries, NO_SIZE, plus } from "../history/size.ts";
import { cutOptions } from "./choose-cut.ts";
import type { SkipReason } from "./claim.ts";
import type { Draft } from "./draft.ts";
import { currentBasis, type Prepared } from "./prepare-request.ts";

/** Refuses to pay for a summary when the part that no summary can cover is too long by itself. */
export function assertCanFit(
  draft: Draft,
  { settings, basis }: Prepared,
  fault: Fault,
  cause: unknown,
): void {
  const swappedMeanwhile = currentBasis(draft).compactionId !== basis.compactionId;
  if (fault.kind !== "too_long" || !fault.tokens || !fault.window || swappedMeanwhile) return;
  const { preambleSize } = settings;
  const whole = estimateEntries(sentEntries(draft.history));
  const remainder = cutOptions(draft, settings, 0).cuts.at(-1)?.tail ?? whole;
  const tokens = (fault.tokens * plus(preambleSize, remainder).tokens) / plus(preambleSize, whole).tokens;
  if (tokens > fault.window) throw tooLarge({ history: draft.history, settings }, cause);
}

/** Names the largest thing in a request that cannot be made to fit. */
export function tooLarge(
  { history, settings }: Pick<Draft, "history" | "settings">,
  cause?: unknown,
): TidemarkError {
  const sizes = sentEntries(history).map(({ seq, message }) => ({ seq, ...estimate(message) }));
  const largest = sizes.reduce((a, b) => (b.bytes > a.bytes ? b : a), { seq: 0, ...NO_SIZE });
  if (settings && settings.preambleSize.bytes > largest.bytes) {
    const problem = "`system` and `tools` leave no room for the conversation in one request";
    return new TidemarkError("context_overflow", `${problem}. Shorten them.`, { cause });
  }
  const { seq, tokens, bytes } = largest;
  return new TidemarkError(
    "message_too_large",
    `The message at seq ${seq} (about ${tokens} tokens, ${bytes} bytes) cannot fit in one request, even with ` +
      "everything before it summarized. Send it in smaller parts. If it is still live, rewind to before it.",
    { details: { seq, tokens, bytes }, cause },
  );
}

const OBSTACLES: Partial<Record<string, string>> = {
  model_unsupported: "its model has no on-demand compaction. Move it to a model that has, or rewind it",
  backing_off: "its last summary failed, so no other is tried for now. chat.compact() tries at once",
  no_summary: "the API gave no summary. chat.compactions() says why, and chat.compact() tries again",
};

export function cannotMakeRoom(reason: SkipReason | "no_summary", cause: unknown): TidemarkError {
  return new TidemarkError(
    "context_overflow",
    `The conversation no longer fits in one request, and ${OBSTACLES[reason] ?? "it could not be compacted"}.`,
    { details: { reason }, cause },
  );
}

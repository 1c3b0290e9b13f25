import { TidemarkError } from "../../errors.ts";
import type { TurnRecord } from "../../storage/records.ts";

// The errors that tell a follower, or a call that joined a turn, why the turn has no final reply.

export function assertEndedWell({ id, status, error, finishedAt }: TurnRecord): void {
  const options = { details: { turnId: id } };
  if (status === "stopped") throw cancelled();
  if (status === "failed") throw new TidemarkError("turn_failed", `The turn failed. ${error}`, options);
  if (status === "interrupted") {
    throw new TidemarkError(
      "interrupted",
      finishedAt === null
        ? "The turn lost its process, and no one has resumed it. Run store.work() to resume such turns."
        : "The turn lost its process, and the conversation went on before it was resumed.",
      options,
    );
  }
}

export function retriedSince(turnId: string): TidemarkError {
  return new TidemarkError(
    "turn_failed",
    "The turn failed, which set aside a message that you have, and it has been retried since. " +
      "Follow it again from its start, with { turnId }.",
    { details: { turnId } },
  );
}

export function cancelled(): TidemarkError {
  return new TidemarkError(
    "cancelled",
    "The turn was stopped, by cancel() or by a call that interrupted it.",
  );
}

export function turnDeleted(): TidemarkError {
  return new TidemarkError(
    "not_found",
    "The turn is gone: it was deleted or rewound, or its message has joined another turn.",
  );
}

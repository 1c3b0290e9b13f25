import { TidemarkError } from "../../errors.ts";
import type { TurnRecord } from "../../storage/records.ts";

// The errors that tell a follower, or a call that joined a turn, why the turn has no final reply.

export function assertEndedWell({ id, status, error }: TurnRecord): void {
  const options = { details: { turnId: id } };
  if (status === "stopped") throw cancelled();
  if (status === "failed") throw new TidemarkError("turn_failed", `The turn failed. ${error}`, options);
  if (status === "interrupted") {
    throw new TidemarkError(
      "interrupted",
      "The turn lost its process, and no one has finished it. Run store.work() to resume such turns.",
      options,
    );
  }
}

export function cancelled(): TidemarkError {
  return new TidemarkError("cancelled", "The turn was stopped by cancel().");
}

export function turnDeleted(): TidemarkError {
  return new TidemarkError(
    "not_found",
    "The turn is gone: it was deleted, or its message has joined another turn.",
  );
}

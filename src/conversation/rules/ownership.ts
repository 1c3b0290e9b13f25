import type { Ownership } from "../../storage/records.ts";

export const NO_OWNER: Ownership = { account: null, user: null };

export function ownershipOf({ account, user }: Ownership): Ownership {
  return { account, user };
}

/** Whether a handle with these owners reaches a conversation. What the handle does not name is not checked. */
export function reaches(handle: Ownership, conversation: Ownership): boolean {
  return (
    (handle.account === null || handle.account === conversation.account) &&
    (handle.user === null || handle.user === conversation.user)
  );
}

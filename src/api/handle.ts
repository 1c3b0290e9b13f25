import type { Background } from "../compaction/background.ts";
import type { Runtime } from "../runtime/runtime.ts";
import type { HandleOptions } from "./handle-options.ts";

/** What stands behind a `Conversation`. */
export interface Handle {
  readonly id: string;
  readonly handleOptions: HandleOptions;
  readonly runtime: Runtime;
  readonly background: Background;
}

/**
 * Limits a handle to its owner's conversation. Every read and write uses the committer, so only that is
 * replaced.
 */
export function limitedToOwner(handle: Handle): Handle {
  const { id, runtime } = handle;
  const { account, user } = handle.handleOptions.codeSettings;
  if (account === null && user === null) return handle;
  return {
    ...handle,
    runtime: { ...runtime, committer: runtime.committer.limitedTo({ id, account, user }) },
  };
}

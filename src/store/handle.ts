import type { Background } from "../compaction/background.ts";
import type { Runtime } from "../runtime/runtime.ts";
import type { Profile } from "./profile.ts";

/** What stands behind a `Conversation`. */
export interface Handle {
  readonly id: string;
  readonly profile: Profile;
  readonly runtime: Runtime;
  readonly background: Background;
}

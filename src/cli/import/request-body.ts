import type { Params } from "../../index.ts";
import { isFields, type Fields } from "./located.ts";

/** These describe one call, and not the conversation. */
const PER_CALL = new Set(["messages", "stream", "compaction", "thread"]);

/** The settings that a request body brings with it. The library checks them. */
export function paramsOf(body: Fields, warn: (warning: string) => void): Params {
  const params = Object.fromEntries(Object.entries(body).filter(([key]) => !PER_CALL.has(key)));
  const management = params.context_management;
  if (isFields(management) && Array.isArray(management.edits) && management.edits.some(isThresholdEdit)) {
    const edits = management.edits.filter((edit) => !isThresholdEdit(edit));
    params.context_management = edits.length > 0 ? { ...management, edits } : undefined;
    warn(
      "The request's threshold compaction was left out of the settings: Tidemark compacts it from now on.",
    );
  }
  return params;
}

function isThresholdEdit(edit: unknown): boolean {
  return isFields(edit) && typeof edit.type === "string" && edit.type.startsWith("compact_");
}

import type { Subject } from "../runtime/api.ts";
import { subjectOf } from "../runtime/runtime.ts";
import type { Sql } from "../storage/storage.ts";
import type { Draft } from "../transitions/draft.ts";
import { beginTurn, type Step, type Turn } from "../transitions/turn.ts";
import { finalReplyFrom, findKeyedRow, type Reply } from "./stored-replies.ts";
import { runnerFor } from "./toolbox.ts";
import type { TurnCall } from "./turn-call.ts";

/** A turn's first step, or the reply that an earlier call with its key already got. */
export type Opened =
  | { readonly replay: Reply }
  | { readonly replay?: undefined; readonly step: Step; readonly subject: Subject };

export async function openTurn(db: Sql, draft: Draft, call: TurnCall, fresh: Turn): Promise<Opened> {
  const earlier = call.key && (await findKeyedRow(db, call.id, call.key));
  const replay = earlier && (await finalReplyFrom(db, call.id, earlier.seq));
  if (replay) return { replay };

  // A retry of a call that never ended carries on from what that call stored.
  const step = beginTurn(draft, earlier ? { ...fresh, input: undefined, key: undefined } : fresh, {
    decisions: earlier ? new Map() : call.decisions,
    canRun: (toolCall) => runnerFor(call.tools, toolCall) !== undefined,
    retriedSeq: earlier?.seq,
  });
  return { step, subject: subjectOf(draft) };
}

import type { ConversationIdentity } from "../anthropic/api.ts";
import { resultIds, insertChecked } from "../conversation/rules/append.ts";
import { adoptCodeSettings } from "../conversation/rules/code-settings.ts";
import type { Draft, NewRow } from "../conversation/rules/draft.ts";
import { TidemarkError } from "../errors.ts";
import { beginEdit } from "../rewind/edit.ts";
import { isInHistory } from "../rewind/restore-plan.ts";
import { stateBeforeTurn } from "../rewind/rules/roll-back.ts";
import { identityOf } from "../runtime/runtime.ts";
import { selectInput } from "../storage/queries/turns.ts";
import type { MessageRecord, TurnRecord } from "../storage/records.ts";
import type { Sql } from "../storage/storage.ts";
import type { Earlier } from "./earlier-turn.ts";
import { applyDecisions, assertKnownCalls } from "./rules/decisions.ts";
import { parseInput } from "./rules/queued-input.ts";
import { removeSteering } from "./rules/steering.ts";
import { firstStep, type Step } from "./rules/steps.ts";
import { makeWayFor, takeLease, type LeaseRequest } from "./rules/take-lease.ts";
import { insertResults } from "./rules/tool-results.ts";
import { runnerFor } from "./rules/toolbox.ts";
import { updateLease } from "./rules/turn-lease.ts";
import {
  codeForStoredTurn,
  codeForRetry,
  describeCode,
  optionsOf,
  type TurnCode,
  unstoredParams,
} from "./rules/turn-options.ts";
import { rowsOfTurn, updateTurn } from "./rules/turn-record.ts";
import { readSteering } from "./steering.ts";
import type { TurnCall } from "./turn-call.ts";

/** A turn that now holds the lease, or a call that found nothing to do. */
export interface Started {
  readonly kind: "started";
  readonly inputSeq: number | null;
  readonly attempt?: Attempt;
}

/** What running a turn takes, once its first commit is made. */
export interface Attempt {
  readonly turnId: string;
  readonly token: string;
  readonly number: number;
  /** It is run by a worker, or by a call that steers it, and not by its own caller. */
  readonly isStoredTurn: boolean;
  readonly code: TurnCode;
  /** The tools that had a `run` in any process that has held the turn. */
  readonly runnable: readonly string[];
  readonly identity: ConversationIdentity;
  readonly step: Step;
  /** The turn as it was before this attempt, and the rows that the first commit added. */
  readonly earlier: TurnRecord | undefined;
  readonly rows: readonly MessageRecord[];
}

/** High enough for any real task, yet a model that calls tools for ever is stopped. */
const DEFAULT_MAX_ITERATIONS = 1000;

/** The first commit of a turn: its edit, its record, its lease and its input. */
export async function startTurn(
  db: Sql,
  draft: Draft,
  call: TurnCall,
  wanted: LeaseRequest,
  earlier: Earlier,
): Promise<Started> {
  const { key, decisions } = call;
  const code = codeFor(draft, call, earlier.turn);
  const input = await inputToStore(db, call, earlier);
  const answered = input ? resultIds(input.message) : [];
  const bringsLostResult = answered.some((id) => draft.state.turn?.running?.includes(id));
  makeWayFor(draft, earlier.turn, answered);
  adoptCodeSettings(draft, code.codeSettings);

  const before = stateBeforeTurn(draft);
  // A resumed turn has made its edit already, unless the edit was rolled back.
  const hasEdited =
    earlier.inputSeq !== null ||
    (earlier.turn && call.replaceFrom && !(await isInHistory(db, draft, call.replaceFrom)));
  const replaced =
    call.replaceFrom === undefined || hasEdited ? null : await beginEdit(db, draft, call.replaceFrom);

  if (!earlier.turn) assertKnownCalls(draft, decisions);
  const { approved, denials, reasons } = applyDecisions(
    draft,
    decisions,
    (toolCall) => runnerFor(code.tools, toolCall) !== undefined,
  );
  const { awaitsReply, openCalls } = draft.history;
  const hasWork = input || approved.length + denials.length > 0 || (awaitsReply && openCalls.length === 0);
  if (!hasWork && replaced) throw nothingToRegenerate(call);
  // With nothing to do there is no turn, unless a key must remember which reply it was given.
  if (!hasWork && !earlier.turn && !(key && draft.exists)) {
    return { kind: "started", inputSeq: earlier.inputSeq };
  }

  const { codeSettings, overrides } = code;
  const options = describeCode(code, unstoredParams(codeSettings, draft.settings), optionsOf(earlier.turn));
  const hasInput = (call.input ?? input) !== undefined;
  // A caller who resumes a turn with no input could not send the stored one again, so a failure keeps it.
  const undoesEarlier = hasInput || call.turnId !== undefined;
  const id = takeLease(
    draft,
    { ...wanted, key, options, replaced, before, hasInput, undoesEarlier },
    earlier.turn,
  );
  // Were a failure to set that result aside, its call would be open again, and the tool could run twice.
  if (bringsLostResult) updateLease(draft, { unansweredFrom: undefined });
  if (earlier.inputSeq !== null) updateTurn(draft, id, { inputSeq: earlier.inputSeq });
  removeSteering(draft, id);

  const steering = draft.state.steering ? await readSteering(db, draft, code.approval) : [];
  const place = earlier.turn?.position ?? Infinity;
  // A resumed turn's input has been waiting since before any of them.
  const ahead =
    earlier.turn && earlier.turn.status !== "queued"
      ? []
      : steering.filter((message) => message.turn.position! < place);
  const turn = {
    ...wanted,
    id,
    codeSettings,
    overrides,
    maxIterations: code.maxIterations ?? DEFAULT_MAX_ITERATIONS,
    isFresh: call.overrides !== undefined,
    input,
    ahead: ahead.map((message) => message.turn.id),
  };
  if (call.precededBy) insertChecked(draft, call.precededBy, (_, index) => `precededBy[${index}]`);
  insertResults(draft, denials, id, reasons);
  const step = firstStep(draft, turn, approved, steering);
  const rows = rowsOfTurn(draft, id);
  const storedAt = input && rows.findLast((row) => row.content === input.content && row.key === null)?.seq;
  return {
    kind: "started",
    inputSeq: storedAt ?? earlier.inputSeq,
    attempt: {
      turnId: id,
      token: wanted.token,
      number: (earlier.turn?.attempts ?? 0) + 1,
      isStoredTurn: call.turnId !== undefined,
      code,
      runnable: options.runnable ?? [],
      identity: identityOf(draft),
      step,
      earlier: earlier.turn,
      rows,
    },
  };
}

function codeFor(draft: Draft, call: TurnCall, turn: TurnRecord | undefined): TurnCode {
  if (!turn) return call;
  return call.turnId === undefined
    ? codeForRetry(call, optionsOf(turn))
    : codeForStoredTurn(call, turn, draft.settings);
}

/** An input that is not in the history yet: the call's own, or the one that the turn's row has kept. */
async function inputToStore(
  db: Sql,
  call: TurnCall,
  { turn, inputSeq }: Earlier,
): Promise<NewRow | undefined> {
  if (inputSeq !== null) return undefined;
  if (call.input || !turn) return call.input;
  const json = await selectInput(db, call.id, turn.id);
  return json === null ? undefined : parseInput(json);
}

function nothingToRegenerate({ replaceFrom }: TurnCall): TidemarkError {
  const remedy = "To regenerate, give the seq of a reply; to edit a message, pass its new content";
  return new TidemarkError("nothing_to_send", `Nothing before seq ${replaceFrom} awaits a reply. ${remedy}.`);
}

import type { Draft } from "../conversation/rules/draft.ts";
import { LIMITS } from "../limits.ts";
import { selectQueue } from "../storage/queries/queue.ts";
import { selectInput } from "../storage/queries/turns.ts";
import type { Sql } from "../storage/storage.ts";
import { inputJson, parseInput } from "./rules/queued-input.ts";
import { queueFull } from "./rules/queued-turn.ts";
import { addSteering, steeringOf, type WaitingMessage } from "./rules/steering.ts";
import {
  describeCode,
  optionsJson,
  optionsOf,
  standsInFor,
  type ApprovalRule,
} from "./rules/turn-options.ts";
import { keyColumns, recordNewTurn } from "./rules/turn-record.ts";
import type { TurnCall } from "./turn-call.ts";
import { resultIds } from "../conversation/rules/append.ts";
import { ownershipOf } from "../conversation/rules/ownership.ts";

/** Queues the call's input for the next request, and returns its queued turn's id. One that interrupts goes first. */
export async function storeSteering(db: Sql, draft: Draft, call: TurnCall, newId: string): Promise<string> {
  const queue = await selectQueue(db, draft.id);
  if (queue.length >= LIMITS.queuedTurns) throw queueFull();
  const [first, last] = [queue[0]?.position ?? 0, queue.at(-1)?.position ?? 0];
  const id = recordNewTurn(draft, newId, {
    ...keyColumns(call.key),
    position: call.whenBusy === "interrupt" ? first - 1 : last + 1,
    ...ownershipOf(call.codeSettings),
    input: inputJson(call.input!),
    options: optionsJson(describeCode(call, call.codeSettings.params)),
  });
  addSteering(draft, id);
  return id;
}

/** The steering messages that can join a turn with this rule. It reads nothing unless there are some. */
export async function readSteering(
  db: Sql,
  { id, state }: Draft,
  approval: ApprovalRule | undefined,
): Promise<WaitingMessage[]> {
  const messages: WaitingMessage[] = [];
  for (const turn of state.steering ? await selectQueue(db, id) : []) {
    const steering = steeringOf(state, turn.id);
    if (!steering || steering.seq !== undefined) continue;
    // In a turn that lacks its approval rule, a message could make a tool run unasked. It waits for its own.
    if (!standsInFor(approval?.scope, optionsOf(turn).approval)) break;
    const input = await selectInput(db, id, turn.id);
    if (input) messages.push({ turn, input: parseInput(input) });
  }
  return messages;
}

/** Only such a call can join another's turn. */
export function isPlainMessage({ input, decisions, replaceFrom }: TurnCall): boolean {
  return (
    input !== undefined && resultIds(input.message).length + decisions.size === 0 && replaceFrom === undefined
  );
}

import type { Draft } from "../conversation/rules/draft.ts";
import { LIMITS } from "../limits.ts";
import { selectQueue } from "../storage/queries/queue.ts";
import { selectInput } from "../storage/queries/turns.ts";
import type { Sql } from "../storage/storage.ts";
import { inputJson, parseInput } from "./rules/queued-input.ts";
import { queueFull } from "./rules/queued-turn.ts";
import { addSteering, steeringOf, type WaitingMessage } from "./rules/steering.ts";
import { describeCode, optionsJson } from "./rules/turn-options.ts";
import { keyColumns, recordNewTurn } from "./rules/turn-record.ts";
import type { TurnCall } from "./turn-call.ts";

/** Queues the call's input for the running turn's next request, and returns the id of its queued turn. */
export async function storeSteering(db: Sql, draft: Draft, call: TurnCall, newId: string): Promise<string> {
  const queue = await selectQueue(db, draft.id);
  if (queue.length >= LIMITS.queuedTurns) throw queueFull();
  const id = recordNewTurn(draft, newId, {
    ...keyColumns(call.key),
    position: (queue.at(-1)?.position ?? 0) + 1,
    account: call.codeSettings.account,
    input: inputJson(call.input!),
    options: optionsJson(describeCode(call, call.codeSettings.params)),
  });
  addSteering(draft, id);
  return id;
}

/** The steering messages that wait to join a turn. It reads nothing unless there are some. */
export async function readSteering(db: Sql, { id, state }: Draft): Promise<WaitingMessage[]> {
  const messages: WaitingMessage[] = [];
  for (const turn of state.steering ? await selectQueue(db, id) : []) {
    const steering = steeringOf(state, turn.id);
    const input = steering && steering.seq === undefined && (await selectInput(db, id, turn.id));
    if (input) messages.push({ turn, input: parseInput(input) });
  }
  return messages;
}

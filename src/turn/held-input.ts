import type { Draft } from "../conversation/rules/draft.ts";
import { selectInput } from "../storage/queries/turns.ts";
import type { Sql } from "../storage/storage.ts";
import { parseInput } from "./rules/queued-input.ts";
import { storeInput } from "./rules/steps.ts";
import { answerLostCalls } from "./rules/tool-results.ts";

/** An interrupted turn is about to end. If its input was still waiting for its tools, it is stored now. */
export async function storeHeldInput(db: Sql, draft: Draft): Promise<void> {
  const { id, holdsInput, running = [] } = draft.state.turn!;
  const json = holdsInput && (await selectInput(db, draft.id, id));
  if (!json) return;
  answerLostCalls(draft, running, id);
  storeInput(draft, parseInput(json));
}

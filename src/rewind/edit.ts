import type { Draft } from "../conversation/rules/draft.ts";
import { TidemarkError } from "../errors.ts";
import type { Sql } from "../storage/storage.ts";
import { assertNotSetAside, planRewind } from "./restore-plan.ts";
import { applyEdit } from "./rules/edit.ts";

/** Sets aside the rows from a seq on. Returns what was replaced, as JSON for the turn's row. */
export async function beginEdit(db: Sql, draft: Draft, from: number): Promise<string> {
  await assertReplaceable(db, draft, from);
  return JSON.stringify(applyEdit(draft, from, await planRewind(db, draft, from - 1)));
}

export async function assertReplaceable(db: Sql, draft: Draft, from: number): Promise<void> {
  if (from > draft.lastSeq) {
    throw new TidemarkError("not_found", `There is no message at seq ${from} to replace.`);
  }
  await assertNotSetAside(db, draft, from);
}

import { AsyncLocalStorage } from "node:async_hooks";

const tokens = new AsyncLocalStorage<readonly string[]>();

/** Runs tools so that any store can tell when a call comes from inside this turn. */
export function insideTurn<T>(token: string, work: () => T): T {
  return tokens.run([...ownTurns(), token], work);
}

/** The lease tokens of the turns whose tools the current code runs in. */
export function ownTurns(): readonly string[] {
  return tokens.getStore() ?? [];
}

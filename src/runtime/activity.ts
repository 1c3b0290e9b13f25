import { setMaxListeners } from "node:events";
import { TidemarkError } from "../errors.ts";
import { ownTurns } from "./own-turns.ts";

/** Counts the work in flight, so that the store can close after it and not under it. */
export class Activity {
  readonly #closer = new AbortController();
  readonly #interrupter = new AbortController();
  #running = 0;
  #onQuiet: (() => void) | undefined;

  constructor() {
    setMaxListeners(0, this.closing, this.interrupted);
  }

  /** Aborted when `close()` has waited as long as it may. */
  get interrupted(): AbortSignal {
    return this.#interrupter.signal;
  }

  /** Aborted as soon as `close()` is called. */
  get closing(): AbortSignal {
    return this.#closer.signal;
  }

  /** Runs a public call. While the store closes, only the tools of its last turns may still make one. */
  call<T>(work: () => Promise<T>): Promise<T> {
    if (this.closing.aborted && (this.#running === 0 || ownTurns().length === 0)) {
      return Promise.reject(closed());
    }
    return this.track(work);
  }

  async track<T>(work: () => Promise<T>): Promise<T> {
    this.#running++;
    try {
      return await work();
    } finally {
      if (--this.#running === 0) this.#onQuiet?.();
    }
  }

  async drain(timeoutMs: number | undefined): Promise<void> {
    this.#closer.abort(closed());
    if (this.#running === 0) return;
    const timer =
      timeoutMs === undefined ? undefined : setTimeout(() => this.#interrupter.abort(closed()), timeoutMs);
    await new Promise<void>((resolve) => (this.#onQuiet = resolve));
    clearTimeout(timer);
  }
}

export function closed(): TidemarkError {
  return new TidemarkError("closed", "The store is closed. Open another with openStore().");
}

import { setMaxListeners } from "node:events";
import { TidemarkError } from "../errors.ts";
import { ownTurns } from "./own-turns.ts";

/** How long interrupted work gets to record that, and to release its leases. */
const LAST_COMMITS_MS = 1000;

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

  /** Its reader may take its time, so each step is a call of its own, and the store can close between them. */
  async *inSteps<T>(items: AsyncIterator<T>): AsyncGenerator<T, void> {
    for (let step; !(step = await this.call(() => items.next())).done;) yield step.value;
  }

  /** Runs one step of work that `close()` does not wait for, such as following a turn. */
  untilClosed<T>(work: () => Promise<T>): Promise<T> {
    const isClosed = this.interrupted.aborted || (this.closing.aborted && this.#running === 0);
    return isClosed ? Promise.reject(closed()) : this.track(work);
  }

  async track<T>(work: () => Promise<T>): Promise<T> {
    this.#running++;
    try {
      return await work();
    } finally {
      if (--this.#running === 0) this.#onQuiet?.();
    }
  }

  /** Refuses new calls, and resolves when those in flight have ended. */
  async drain(): Promise<void> {
    this.#closer.abort(closed());
    if (this.#running > 0) await new Promise<void>((resolve) => (this.#onQuiet = resolve));
  }

  /** Waits for the shutdown, and interrupts the work in flight at the timeout. What ignores that is left behind. */
  async hurry(shutdown: Promise<void>, timeoutMs: number): Promise<void> {
    let timer: NodeJS.Timeout | undefined;
    const overdue = new Promise<void>((resolve) => {
      timer = setTimeout(() => {
        this.#interrupter.abort(closed());
        timer = setTimeout(resolve, LAST_COMMITS_MS);
      }, timeoutMs);
    });
    await Promise.race([shutdown, overdue]).finally(() => clearTimeout(timer));
  }
}

export function closed(): TidemarkError {
  return new TidemarkError("closed", "The store is closed. Open another with openStore().");
}

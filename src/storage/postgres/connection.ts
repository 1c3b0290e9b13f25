import { setTimeout as sleep } from "node:timers/promises";
import { MIN_WAIT_MS, type Driver, type Query } from "./driver.ts";
import {
  commitUnknown,
  explainPostgresError,
  isConnectionFailure,
  isLostRace,
  isNameRefused,
} from "./errors.ts";

/** `inDoubt` says that an earlier try may have committed, though its answer never came. */
export type Work<T> = (query: Query, inDoubt: boolean) => Promise<T>;

export interface Retrying {
  readonly inTransaction: boolean;
  /** What a second run would do after a first one that committed. */
  readonly repeat: "read" | "guarded" | "unsafe";
}

const MAX_DELAY_MS = 500;

/** Runs work on a driver, and again through a dropped connection or a restart, for up to `waitMs`. */
export class Connection {
  readonly #driver: Driver;
  readonly #waitMs: number;

  constructor(driver: Driver, waitMs: number) {
    this.#driver = driver;
    this.#waitMs = Math.max(waitMs, MIN_WAIT_MS);
  }

  async run<T>({ inTransaction, repeat }: Retrying, work: Work<T>): Promise<T> {
    let inDoubt = false;
    for (let tries = 0, deadline = Infinity; ; tries++) {
      let committing = false;
      try {
        return await this.#driver.run(
          (query) => work(query, inDoubt),
          inTransaction,
          () => (committing = true),
        );
      } catch (error) {
        const dropped = isConnectionFailure(error);
        inDoubt ||= dropped && committing && repeat !== "read";
        deadline = Math.min(deadline, performance.now() + this.#waitMs);
        const mayRetry =
          (dropped || isLostRace(error) || isNameRefused(error)) && !(inDoubt && repeat === "unsafe");
        if (!mayRetry || performance.now() > deadline) {
          throw inDoubt ? commitUnknown() : explainPostgresError(error);
        }
      }
      await sleep(Math.random() * Math.min(MAX_DELAY_MS, 5 * 2 ** tries));
    }
  }
}

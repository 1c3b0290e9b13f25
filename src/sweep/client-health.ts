import type { Fault } from "../history/fault.ts";
import type { Client } from "../runtime/client.ts";
import { MAX_PAUSE_MS } from "./throttle.ts";

/** This many conversations in a row that used up their retries mean an outage, not bad luck. */
const MAX_OUTAGES = 10;

/** A `client` function may make a new client each time, so one is known by its key where it has one. */
export function identityOf(client: Client): unknown {
  const { baseURL, apiKey, authToken } = client as {
    baseURL?: string;
    apiKey?: unknown;
    authToken?: unknown;
  };
  const key = apiKey ?? authToken;
  return typeof key === "string" ? `${baseURL} ${key}` : client;
}

/** Which clients a sweep has given up on. */
export class ClientHealth {
  readonly #outages = new Map<unknown, number>();

  isStopped(client: Client): boolean {
    return (this.#outages.get(identityOf(client)) ?? 0) >= MAX_OUTAGES;
  }

  /** Hears how a conversation ended. Answers true if that is what stopped its client. */
  note(client: Client, fault: Fault | undefined): boolean {
    if (this.isStopped(client)) return false;
    const identity = identityOf(client);
    if (fault?.kind === "account" || (fault?.kind === "transient" && fault.retryAfterMs > MAX_PAUSE_MS)) {
      this.#outages.set(identity, MAX_OUTAGES);
    } else if (fault?.kind === "transient")
      this.#outages.set(identity, (this.#outages.get(identity) ?? 0) + 1);
    else this.#outages.delete(identity);
    return this.isStopped(client);
  }
}

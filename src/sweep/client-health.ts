import type { Fault } from "../history/fault.ts";
import type { Client } from "../runtime/client.ts";
import { MAX_PAUSE_MS } from "./throttle.ts";

/** This many conversations in a row that were forbidden, or used up their retries, mean that the client is at fault. */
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
    if (fault?.kind !== "account" && fault?.kind !== "transient") this.#outages.delete(identity);
    else {
      const isFinal = fault.kind === "account" ? !fault.partial : fault.retryAfterMs > MAX_PAUSE_MS;
      this.#outages.set(identity, isFinal ? MAX_OUTAGES : (this.#outages.get(identity) ?? 0) + 1);
    }
    return this.isStopped(client);
  }
}

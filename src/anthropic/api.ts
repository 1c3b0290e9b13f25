import { TidemarkError } from "../errors.ts";
import type { Request } from "../history/build-request.ts";
import type { CallKind, ConversationRecord } from "../storage/records.ts";
import {
  parseMetadata,
  type BeforeRequest,
  type Client,
  type ClientSource,
  type ConversationRef,
} from "./client.ts";
import { forClient } from "./fit-to-client.ts";
import type { Call } from "./send-request.ts";

/** The conversation that a call is made for. */
export type ConversationIdentity = Pick<
  ConversationRecord,
  "id" | "metadata" | "account" | "user" | "createdAt"
>;

export function refOf({
  id,
  metadata,
  account,
  user,
}: Omit<ConversationIdentity, "createdAt">): ConversationRef {
  return { id, account: account ?? undefined, user: user ?? undefined, metadata: parseMetadata(metadata) };
}

/** Chooses the client for a request, and lets the application have its say. */
export class Api {
  readonly #source: ClientSource | undefined;
  readonly #beforeRequest: BeforeRequest | undefined;

  constructor(source: ClientSource | undefined, beforeRequest: BeforeRequest | undefined) {
    this.#source = source;
    this.#beforeRequest = beforeRequest;
  }

  get available(): boolean {
    return this.#source !== undefined;
  }

  get variesByConversation(): boolean {
    return typeof this.#source === "function";
  }

  assertAvailable(): void {
    if (!this.available) {
      throw new TidemarkError("no_client", "This call needs the API. Pass `client` to openStore().");
    }
  }

  async clientFor(identity: Omit<ConversationIdentity, "createdAt">): Promise<Client> {
    this.assertAvailable();
    if (typeof this.#source !== "function") return this.#source!;
    const client: Client | undefined = await this.#source(refOf(identity));
    if (client?.beta) return client;
    throw new TidemarkError(
      "no_client",
      "The `client` function returned no SDK client for this conversation.",
    );
  }

  async prepare(
    identity: ConversationIdentity,
    kind: CallKind,
    params: Request,
    known?: Client,
  ): Promise<Call> {
    const client = known ?? (await this.clientFor(identity));
    const changed =
      this.#beforeRequest &&
      (await this.#beforeRequest({
        params,
        kind,
        conversation: refOf(identity),
      }));
    return { client, request: await forClient(changed ?? params, client) };
  }
}

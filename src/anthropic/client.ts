import type Anthropic from "@anthropic-ai/sdk";
import type { Request } from "../history/build-request.ts";
import type { CallKind } from "../storage/records.ts";

/** A JSON object of the application's own. */
export type Metadata = Record<string, unknown>;

/** What Tidemark needs of an SDK client. The Bedrock, Vertex and Foundry clients have it too. */
export interface Client {
  beta: {
    messages: Pick<Anthropic["beta"]["messages"], "create"> & Partial<Anthropic["beta"]["messages"]>;
    models?: Pick<Anthropic["beta"]["models"], "retrieve">;
  };
}

/** A conversation, as the application's own functions are told of it. */
export interface ConversationRef {
  id: string;
  account: string | undefined;
  user: string | undefined;
  metadata: Metadata;
}

/** One client, or one for each conversation, such as with a key for each tenant. */
export type ClientSource = Client | ((conversation: ConversationRef) => Client | Promise<Client>);

/** Sees each request before it goes out. It may return other params, or throw to stop the call. */
export type BeforeRequest = (call: {
  params: Request;
  conversation: ConversationRef;
  kind: CallKind;
}) => Request | void | Promise<Request | void>;

export function parseMetadata(json: string | null): Metadata {
  return json === null ? {} : (JSON.parse(json) as Metadata);
}

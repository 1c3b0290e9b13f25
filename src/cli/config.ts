import { existsSync } from "node:fs";
import { pathToFileURL } from "node:url";
import type { StoreOptions, Conversation, ConversationRef, Store } from "../index.ts";
import { describeFailure, UsageError } from "./failure.ts";

export type Config = Partial<StoreOptions>;

/** What a config module exports. */
export interface ConfigModule {
  readonly options: Config;
  /** For `tidemark work`: the handle to run a conversation's turns with. */
  readonly conversation?:
    ((ref: ConversationRef, store: Store) => Conversation | Promise<Conversation>) | undefined;
}

/** Imports a module of store options. `openStore` checks what they hold. */
export async function loadConfig(path: string): Promise<ConfigModule> {
  const subject = `The config module ${JSON.stringify(path)}`;
  if (!existsSync(path)) throw new UsageError(`${subject} does not exist.`);
  const module = (await import(pathToFileURL(path).href).catch((cause: unknown) => {
    throw new UsageError(`${subject} failed to load: ${describeFailure(cause)}`, { cause });
  })) as { default?: unknown } & Pick<ConfigModule, "conversation">;

  const { default: options, conversation } = module;
  if (typeof options === "object" && options !== null) return { options, conversation };
  throw new UsageError(`${subject} has no options. Write \`export default { ... }\`.`);
}

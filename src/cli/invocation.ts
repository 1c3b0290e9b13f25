import type { Command } from "commander";
import type { Conversation, DatabaseSource, Store, StoreOptions } from "../index.ts";
import { loadConfig, type Config, type ConfigModule } from "./config.ts";
import { describeFailure, noSuchConversation, UsageError } from "./failure.ts";
import { interruption } from "./interruption.ts";
import { note, print, printJson } from "./terminal/output.ts";
import { safeLine } from "./terminal/safe-text.ts";

interface GlobalOptions {
  database?: string;
  config?: string;
  json?: boolean;
}

/** By default a command gets no client, and can neither create nor migrate a database. */
interface Needs {
  api?: boolean;
  schema?: "migrate" | "verify";
  /** In place of the config's. */
  params?: StoreOptions["params"];
}

/** One run of a command: its global options, and the store that it opens. */
export class Invocation {
  readonly json: boolean;
  readonly config: Config;
  readonly conversation: ConfigModule["conversation"];
  readonly database: DatabaseSource | undefined;
  #store: Store | undefined;

  constructor(options: GlobalOptions, { options: config, conversation }: ConfigModule) {
    this.json = options.json ?? false;
    this.config = config;
    this.conversation = conversation;
    this.database = options.database ?? config.database ?? process.env.TIDEMARK_DATABASE;
  }

  async open({ api = false, schema = "verify", params = this.config.params }: Needs = {}): Promise<Store> {
    const { database, config } = this;
    if (!database) throw new UsageError("There is no database. Pass --database, or set TIDEMARK_DATABASE.");
    // Loaded only now, so that `--help` and a mistyped option answer at once.
    const { openStore } = await import("../index.ts");
    const client = api ? (config.client ?? (await defaultClient())) : undefined;
    this.#store = await openStore({ ...config, database, client, schema, params });
    this.#store.on("error", ({ error, conversationId }) => {
      const where = conversationId === undefined ? "" : ` (conversation ${safeLine(conversationId)})`;
      note(`error: ${describeFailure(error)}${where}`);
    });
    interruption.throwIfAborted();
    return this.#store;
  }

  /** To the library a missing conversation is an empty one, which would hide a mistyped id. */
  async openExisting(id: string, needs?: Needs): Promise<Conversation> {
    const chat = (await this.open(needs)).conversation(id);
    if (!(await chat.status()).exists) throw noSuchConversation(id);
    return chat;
  }

  /** Prints the value with `--json`, and otherwise the text. */
  report(value: unknown, text: string): Promise<void> {
    return this.json ? printJson(value) : print(text);
  }

  async close(): Promise<void> {
    await this.#store?.close();
  }
}

/** Makes a commander action of a command's work, which gets an `Invocation` before its own arguments. */
export function action<Args extends unknown[]>(
  work: (run: Invocation, ...args: Args) => Promise<void>,
): (this: Command, ...args: Args) => Promise<void> {
  return async function (...args) {
    const options = this.optsWithGlobals<GlobalOptions>();
    const run = new Invocation(
      options,
      options.config === undefined ? { options: {} } : await loadConfig(options.config),
    );
    try {
      await work(run, ...args);
    } finally {
      await run.close();
    }
  };
}

async function defaultClient(): Promise<StoreOptions["client"]> {
  const { default: Anthropic } = await import("@anthropic-ai/sdk");
  return new Anthropic();
}

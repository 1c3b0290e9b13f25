import { refOf } from "../anthropic/api.ts";
import type { ConversationRef } from "../anthropic/client.ts";
import { TidemarkError } from "../errors.ts";
import { Worker } from "../queue/worker.ts";
import type { Runtime } from "../runtime/runtime.ts";
import { runTurn } from "../turn/run-turn.ts";
import { Conversation } from "./conversation.ts";
import { codeOf } from "./handle-options.ts";

export interface WorkOptions {
  /** Returns the handle to run a turn with, for its tools and its approval rule. By default, one with no options. */
  conversation?: ((conversation: ConversationRef) => Conversation | Promise<Conversation>) | undefined;
  /** How many turns run at once. Default 10. */
  concurrency?: number | undefined;
  /** A turn that has been started this often and has not ended fails. Default 3. */
  maxAttempts?: number | undefined;
  /** A turn that has been interrupted for longer than this fails. Default an hour. */
  maxAgeMs?: number | undefined;
  /** Starts nothing more, as `stop()` does. */
  signal?: AbortSignal | undefined;
}

export interface RunningWorker {
  /** Starts nothing more, and resolves when the turns that it is running have ended. */
  stop(): Promise<void>;
}

export function createWorker(
  runtime: Runtime,
  options: WorkOptions,
  byDefault: NonNullable<WorkOptions["conversation"]>,
): Worker {
  const {
    conversation = byDefault,
    concurrency = 10,
    maxAttempts = 3,
    maxAgeMs = 3_600_000,
    signal,
  } = options;
  runtime.activity.closing.throwIfAborted();
  runtime.api.assertAvailable();
  return new Worker(runtime, {
    concurrency,
    maxAttempts,
    maxAgeMs,
    signal,
    async run({ turn, identity }) {
      const chat = await conversation(refOf(identity));
      if (!(chat instanceof Conversation) || chat.id !== identity.id) {
        throw new TidemarkError(
          "invalid_option",
          "`conversation` must return `store.conversation(id, ...)`, with the id that it was given.",
        );
      }
      const { runtime: own, background, handleOptions } = Conversation.handleOf(chat);
      const call = {
        ...codeOf(handleOptions),
        id: chat.id,
        turnId: turn.id,
        decisions: new Map(),
        whenBusy: "reject" as const,
      };
      return own.activity.call(() => runTurn(own, background, call));
    },
  });
}

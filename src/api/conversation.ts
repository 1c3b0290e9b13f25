import { compactNow, previewCompaction, type CompactResult } from "../compaction/compact-now.ts";
import { restoreByHand, withholdByHand } from "../repair/rules/withhold.ts";
import type { WithheldContent } from "../history/withheld.ts";
import { entriesToSend, type Request } from "../history/build-request.ts";
import type { Message } from "../history/row.ts";
import type { Committer } from "../conversation/committer.ts";
import { rewindTo, undoNewestCompaction } from "../rewind/rewind.ts";
import { readTurns, type Turn, type TurnsOptions } from "../reports/turns.ts";
import { betweenTurns } from "../turn/between-turns.ts";
import { selectCompactions, type CompactionsOptions } from "../storage/queries/ledger.ts";
import { exportConversation } from "../transfer/export.ts";
import { fork } from "../transfer/fork.ts";
import { importConversation, type ImportSource } from "../transfer/import.ts";
import type { ExportRecord } from "../transfer/records.ts";
import { toCompaction, type Compaction } from "../conversation/rules/notices.ts";
import { handOverRequest } from "../turn/rules/prepare-request.ts";
import { dropThinking, historyToSend } from "../conversation/rules/thinking.ts";
import { unpin } from "../compaction/rules/unpin.ts";
import { recover } from "../repair/recover.ts";
import type { Reply } from "../turn/stored-replies.ts";
import { append, type Appendable } from "./append.ts";
import { check, checkId, positive, SCHEMAS, whole } from "./check-options.ts";
import { explain, type ExplainOptions, type Explanation } from "../reports/explain.ts";
import { limitedToOwner, type Handle } from "./handle.ts";
import type {
  AppendOptions,
  CompactOptions,
  ConversationOptions,
  SendOptions,
  EnqueueOptions,
} from "./options.ts";
import { plainParams, type Params } from "./params.ts";
import { deleteConversation } from "../retention/delete.ts";
import { send, type Input, type ParsedOutput } from "./send.ts";
import { update, patch } from "./update.ts";
import { toStatus, type Status } from "../reports/status.ts";
import {
  readTimeline,
  readTranscript,
  type TimelinePoint,
  type TranscriptEntry,
  type TranscriptOptions,
} from "../reports/transcript.ts";
import { readUsage, type ConversationUsage } from "../billing/usage.ts";
import { TurnStream } from "../follow/turn-stream.ts";
import { OwnSource } from "../follow/own-source.ts";
import { follow, type FollowOptions, type FollowedTurn } from "../follow/follow.ts";
import { enqueue } from "./enqueue.ts";
import { cancel } from "../turn/cancel.ts";
import { isPending, openCalls, type PendingCall } from "../turn/rules/pending.ts";
import { chatFetch, type Fetch, type FetchOptions } from "../adapters/fetch/chat-fetch.ts";
import type { Metadata } from "../anthropic/client.ts";

/** A handle on one conversation. It holds no state, so make one wherever it is needed. */
export class Conversation {
  readonly id: string;
  readonly #handle: Handle;

  /** @internal */
  constructor(handle: Handle) {
    this.id = handle.id;
    this.#handle = limitedToOwner(handle);
  }

  /** @internal */
  static handleOf(conversation: Conversation): Handle {
    return conversation.#handle;
  }

  /**
   * Runs one turn, tool loop included, and resolves to its last reply once that is stored. Without an
   * input it carries on from where the conversation stands; with nothing to answer, it makes no call.
   *
   * @example
   * ```ts
   * const reply = await chat.send("Where is my order?", { key: "request-17" });
   * console.log(reply.content);
   * ```
   */
  send<const P extends Params>(input?: Input, options?: SendOptions<P>): Promise<Reply<ParsedOutput<P>>> {
    return this.#call(() => send(this.#handle, input, options) as Promise<Reply<ParsedOutput<P>>>);
  }

  /**
   * Starts the same turn as `send`, and returns at once with its stream events.
   *
   * @example
   * ```ts
   * for await (const event of chat.stream("Tell me a story.")) {
   *   if (event.type === "content_block_delta" && event.delta.type === "text_delta") {
   *     process.stdout.write(event.delta.text);
   *   }
   * }
   * ```
   */
  stream<const P extends Params>(input?: Input, options?: SendOptions<P>): TurnStream<ParsedOutput<P>> {
    return new TurnStream(
      new OwnSource(
        (observer) => this.#call(() => send(this.#handle, input, options, observer)),
        (error) => this.#handle.runtime.events.emit("error", { error, conversationId: this.id }),
      ),
    );
  }

  /**
   * The stream of the running turn, in whichever process it runs; null if there is none.
   *
   * @example
   * ```ts
   * const stream = await chat.follow();
   * for await (const event of stream?.events() ?? []) console.log(event.type, event.cursor);
   * ```
   */
  follow(options: FollowOptions = {}): Promise<FollowedTurn | null> {
    return this.#call(() => {
      check(SCHEMAS.follow, options, "follow");
      return follow(this.#handle.runtime, this.id, options);
    });
  }

  /**
   * Stores an input for a worker to answer, after those that are already queued.
   *
   * @example
   * ```ts
   * const { turnId } = await chat.enqueue("Order 1042 has shipped. Tell the customer.", { key: "event-9" });
   * const stream = await chat.follow({ turnId });
   * ```
   */
  enqueue(input: Input, options: EnqueueOptions = {}): Promise<{ turnId: string }> {
    return this.#call(() => enqueue(this.#handle, input, options));
  }

  /**
   * The tool calls that have no result, each with its `state`. Those that are running now only with `running`.
   *
   * @example
   * ```ts
   * const [call] = await chat.pending();
   * if (call) await chat.send(undefined, { decisions: { [call.id]: true } });
   * ```
   */
  pending(options: { running?: boolean | undefined } = {}): Promise<PendingCall[]> {
    return this.#call(async (committer) => {
      check(SCHEMAS.pending, options, "pending");
      const calls = openCalls(
        await committer.read(this.id),
        committer.db.now(),
        this.#handle.handleOptions.params.tools,
      );
      return options.running ? calls : calls.filter(isPending);
    });
  }

  /**
   * Stops the running turn, in whichever process it runs, or the one with `turnId`, which may still be queued.
   * Resolves to whether there was one.
   */
  cancel(options: { turnId?: string | undefined } = {}): Promise<boolean> {
    return this.#call(() => {
      check(SCHEMAS.cancel, options, "cancel");
      return cancel(this.#handle.runtime, this.id, options.turnId);
    });
  }

  /**
   * Stores messages or whole SDK replies, all or none, and resolves to the seq of the last.
   *
   * @example
   * ```ts
   * const { seq } = await chat.append({ role: "user", content: "My order number is 1042." });
   * ```
   */
  append(messages: Appendable | readonly Appendable[], options?: AppendOptions): Promise<{ seq: number }> {
    return this.#call(() => append(this.#handle, messages, options));
  }

  /**
   * Whole params for `client.beta.messages.create`, for callers with a loop of their own.
   *
   * @example
   * ```ts
   * await chat.append({ role: "user", content: "Where is my order?" });
   * const reply = await client.beta.messages.create(await chat.buildRequest());
   * await chat.append(reply);
   * ```
   */
  buildRequest(overrides?: Params): Promise<Request> {
    return this.#call(() => {
      if (overrides !== undefined) check(SCHEMAS.params, overrides, "buildRequest");
      const { codeSettings } = this.#handle.handleOptions;
      const plain = overrides && plainParams(overrides);
      return betweenTurns(this.#handle.runtime, this.id, (draft) =>
        handOverRequest(draft, codeSettings, plain),
      );
    });
  }

  /**
   * A `fetch` for a framework that speaks the Messages API and runs its own tools. Each request is stored, and goes
   * out compacted through the store's client.
   *
   * @example
   * ```ts
   * import { createAnthropic } from "@ai-sdk/anthropic";
   *
   * const model = createAnthropic({ apiKey: "unused", fetch: chat.fetch() })("claude-opus-5-5");
   * ```
   */
  fetch(options: FetchOptions = {}): Fetch {
    check(SCHEMAS.fetch, options, "fetch");
    return chatFetch(this, options);
  }

  /**
   * For callers with a loop of their own: does what `send` does about an error of the API, such as making
   * room. Resolves to whether a new `buildRequest()` is worth sending.
   */
  recover(error: unknown): Promise<boolean> {
    return this.#call(() =>
      recover(this.#handle.runtime, this.id, this.#handle.handleOptions.codeSettings, error),
    );
  }

  /**
   * The live history as the model sees it, summary first. You may change the array; its messages are
   * frozen.
   */
  messages(): Promise<Message[]> {
    return this.#call(async (committer) =>
      (await this.#toSend(committer)).entries.map(({ message }) => message),
    );
  }

  /** What requests go without, and why. The stored messages are unchanged. */
  withheld(): Promise<WithheldContent[]> {
    return this.#call(async (committer) => structuredClone((await this.#toSend(committer)).withheld));
  }

  /**
   * Leaves a live message, or one block of it, out of later requests. The model gets a note in its place.
   *
   * @example
   * ```ts
   * await chat.withhold(3, 0); // the first block of the message at seq 3
   * await chat.restore(3);
   * ```
   */
  withhold(seq: number, blockIndex?: number): Promise<void> {
    return this.#call((committer) => {
      check(positive, seq, "withhold");
      check(whole.optional(), blockIndex, "withhold");
      return committer.transact(this.id, (draft) => withholdByHand(draft, seq, blockIndex));
    });
  }

  /** Sends again what is withheld from the message at `seq`, or from one of its blocks. */
  restore(seq: number, blockIndex?: number): Promise<void> {
    return this.#call((committer) => {
      check(whole, seq, "restore");
      check(whole.optional(), blockIndex, "restore");
      return committer.transact(this.id, (draft) => restoreByHand(draft, seq, blockIndex));
    });
  }

  /**
   * What people said, live and summarized, exactly as it was given.
   *
   * @example
   * ```ts
   * const newest = await chat.transcript({ order: "desc", limit: 20 });
   * for (const { seq, message } of newest) console.log(seq, message.role, message.content);
   * ```
   */
  transcript(options: TranscriptOptions = {}): Promise<TranscriptEntry[]> {
    return this.#call(({ db }) => {
      check(SCHEMAS.transcript, options, "transcript");
      return readTranscript(db, this.id, options);
    });
  }

  /**
   * Its turns, oldest first, each with how it ended.
   *
   * @example
   * ```ts
   * const [last] = await chat.turns({ order: "desc", limit: 1 });
   * if (last?.status === "failed") console.log(last.error);
   * ```
   */
  turns(options: TurnsOptions = {}): Promise<Turn[]> {
    return this.#call((committer) => {
      check(SCHEMAS.turns, options, "turns");
      return readTurns(committer, this.id, options);
    });
  }

  /**
   * Compacts now, in as many stages as it takes, whatever the back-off. Other calls go on meanwhile.
   *
   * @example
   * ```ts
   * const result = await chat.compact({ keepTurns: 2 });
   * if (result.status === "applied") console.log(result.summary);
   * ```
   */
  compact(options: CompactOptions = {}): Promise<CompactResult> {
    return this.#call(() => {
      check(SCHEMAS.compact, options, "compact");
      const { runtime, handleOptions } = this.#handle;
      const { keepTurns = 0, instructions, dryRun, signal } = options;
      const job = {
        trigger: "manual",
        codeSettings: handleOptions.codeSettings,
        keepTurns,
        instructions,
      } as const;
      return dryRun ? previewCompaction(runtime, this.id, job) : compactNow(runtime, this.id, job, signal);
    });
  }

  /** Resolves once this process has no background compaction of it running or waiting. */
  idle(): Promise<void> {
    return this.#call(async (committer) => {
      await committer.read(this.id);
      await this.#handle.background.idleFor(this.id);
    });
  }

  /** Puts back the rows of the newest applied compaction, and resolves to its ledger entry. */
  undoCompaction(): Promise<Compaction> {
    return this.#call(() => undoNewestCompaction(this.#handle.runtime, this.id));
  }

  /**
   * Sets aside every row after `seq`, undoing any compaction that covers one.
   *
   * @example
   * ```ts
   * const { seq } = await chat.send("Draft a reply.");
   * await chat.send("Make it shorter.");
   * await chat.rewind(seq); // The conversation ends at the first draft again.
   * ```
   */
  rewind(seq: number): Promise<void> {
    return this.#call(() => {
      check(whole, seq, "rewind");
      return rewindTo(this.#handle.runtime, this.id, seq);
    });
  }

  /**
   * Copies the conversation, up to `atSeq`, and resolves to a handle on the copy with this handle's options.
   *
   * @example
   * ```ts
   * const copy = await chat.fork("support-42-retry", { atSeq: 4 });
   * await copy.send("Try another approach.");
   * ```
   */
  fork(newId: string, options: { atSeq?: number | undefined } = {}): Promise<Conversation> {
    return this.#call(async (committer) => {
      checkId(newId);
      check(SCHEMAS.fork, options, "fork");
      await fork(
        committer,
        this.id,
        newId,
        { ...this.#handle.handleOptions.codeSettings, metadata: null },
        options.atSeq,
      );
      return new Conversation({ ...this.#handle, id: newId });
    });
  }

  /** What the model saw when it wrote the reply at `seq`. */
  explain(seq: number, options: ExplainOptions = {}): Promise<Explanation> {
    return this.#call((committer) => {
      check(SCHEMAS.explain, [seq, options], "explain");
      return explain(committer, this.id, seq, options);
    });
  }

  /** All of the conversation as plain JSON records: settings, ledger, every row, and usage. */
  async *export(): AsyncGenerator<ExportRecord, void> {
    const { activity, committer } = this.#handle.runtime;
    yield* activity.inSteps(exportConversation(committer, this.id));
  }

  /** Creates this conversation from an export, `{ type: "message", message }` records or `UIMessage`s. All or nothing. */
  import(records: ImportSource): Promise<{ seq: number }> {
    return this.#call((committer) => {
      check(SCHEMAS.import, records, "import");
      const { handleOptions, runtime } = this.#handle;
      // A source that stalled past `close()` may still wake up.
      const unlessClosed = (): void => runtime.activity.interrupted.throwIfAborted();
      return importConversation(committer, this.id, handleOptions.codeSettings, records, unlessClosed);
    });
  }

  status(): Promise<Status> {
    return this.#call(async (committer) => toStatus(await committer.read(this.id), committer.db.now()));
  }

  /** The ledger: every attempt at a compaction, oldest first. */
  compactions(options: CompactionsOptions = {}): Promise<Compaction[]> {
    return this.#call(async ({ db }) => {
      check(SCHEMAS.compactions, options, "compactions");
      return (await selectCompactions(db, this.id, options)).map((record) => toCompaction(this.id, record));
    });
  }

  /** How its size has moved: at most `points` evenly spread replies, by default 200. */
  timeline(options: { points?: number | undefined } = {}): Promise<TimelinePoint[]> {
    return this.#call(({ db }) => {
      check(SCHEMAS.timeline, options, "timeline");
      return readTimeline(db, this.id, options.points ?? 200);
    });
  }

  /** The tokens that this conversation has been billed for. */
  usage(): Promise<ConversationUsage> {
    return this.#call(({ db }) => readUsage(db, this.id));
  }

  /** Replaces the conversation's metadata, account or user, creating the conversation if need be. */
  update(changes: Pick<ConversationOptions, "metadata" | "account" | "user">): Promise<void> {
    return this.#call(() => update(this.#handle, changes));
  }

  /** Merges top-level keys into its metadata; `null` removes one. It never creates the conversation. */
  patch(metadata: Metadata): Promise<void> {
    return this.#call(() => patch(this.#handle, metadata));
  }

  /** Removes all of it but its usage rows, which lose its id. Resolves to whether it existed. */
  delete(): Promise<boolean> {
    return this.#call(() => deleteConversation(this.#handle.runtime, this.id));
  }

  /** Stops repeating a persistent message (a pinned message or a system instruction) after compactions. */
  unpin(seq: number): Promise<void> {
    return this.#call((committer) => {
      check(positive, seq, "unpin");
      return committer.transact(this.id, (draft) => unpin(draft, seq));
    });
  }

  /** Leaves the thinking so far out of later requests. `send` does this itself when the API refuses some. */
  dropThinking(): Promise<void> {
    return this.#call((committer) => committer.transact(this.id, dropThinking));
  }

  async #toSend(committer: Committer): Promise<ReturnType<typeof entriesToSend>> {
    const snapshot = await committer.read(this.id);
    return entriesToSend(historyToSend(snapshot), snapshot.settings?.params.tools);
  }

  #call<T>(work: (committer: Committer) => Promise<T>): Promise<T> {
    const { activity, committer } = this.#handle.runtime;
    return activity.call(() => work(committer));
  }
}

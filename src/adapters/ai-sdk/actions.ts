import { createHash } from "node:crypto";
import type {
  Block,
  Conversation,
  Decision,
  PendingCall,
  SendOptions,
  Status,
  WhenBusy,
  TranscriptEntry,
} from "../../index.ts";
import { readAnswers } from "./answers.ts";
import {
  inputIdOf,
  lastExchange,
  replyIdOf,
  wasStopped,
  type Exchange,
  resultIdsIn,
  withoutGrantedApprovals,
} from "./exchanges.ts";
import { notesIn, resultsOf, withNotes, type Notes } from "./notes.ts";
import { MOVED_ON } from "./part-chunks.ts";
import { type UIMessage, isToolPart } from "./protocol.ts";
import type { Post } from "./read-post.ts";
import { badRequest, Refusal, stale } from "./refusals.ts";
import type { Showing } from "./show-reply.ts";
import { blocksOfParts } from "./user-parts.ts";
import { intentOf } from "./intent.ts";

// The store is the history. A POST only says what its user did, and the rest of it tells whether the tab is up to date.

/** One POST, and the conversation as it found it. */
interface Context {
  readonly chat: Conversation;
  readonly post: Post;
  readonly whenBusy: WhenBusy;
  readonly status: Status;
  readonly last: Exchange | undefined;
  /** Aborts when the browser has left. */
  readonly signal: AbortSignal;
}

/** A user's message, ready to be stored. */
interface NewInput {
  readonly content: Block[];
  readonly messageId: string;
  readonly notes: Notes;
}

const MAX_LOOKS = 4;

/** Does what a POST asks for, and returns what to show. */
export async function act(
  chat: Conversation,
  given: Post,
  whenBusy: WhenBusy,
  signal: AbortSignal,
): Promise<Showing> {
  const post = withoutEmptyReply(given);
  // The status comes first. If the chat changes while we read on, its seq is out of date, and `expectSeq` says so.
  let status = await chat.status();
  for (let looks = 1; ; looks++) {
    const context = { chat, post, whenBusy, status, signal, last: await lastExchange(chat) };
    const action = await actionFor(context).catch((error: unknown) => () => Promise.reject(error));
    // A copy of this POST may have written between two of our reads, which then show a state that never was.
    status = await chat.status();
    const isSettled = status.seq === context.status.seq && status.turnRunning === context.status.turnRunning;
    if (isSettled || looks === MAX_LOOKS) return action();
  }
}

/** Only reads, so that it can be repeated. */
async function actionFor(context: Context): Promise<() => Showing | Promise<Showing>> {
  const { chat, post } = context;
  const named = post.messages.findLast(({ id }) => id === post.messageId);
  const message =
    post.trigger === "submit-message" && named?.role === "assistant" ? named : post.messages.at(-1)!;
  if (message.role === "assistant") {
    if (post.trigger !== "submit-message") {
      throw badRequest("A reply can be regenerated only after a user's message.");
    }
    const pending = await chat.pending({ running: true });
    return () => answerCalls(context, message, pending);
  }

  const { content, layout } = blocksOfParts(message.parts);
  if (content.length === 0) throw badRequest("The message is empty.");
  const input = { content, messageId: message.id, notes: { layout, metadata: message.metadata } };
  const intent = await intentOf(chat, post, content, context.last);
  if (intent.kind === "new") return () => sendMessage(context, input);
  if (intent.kind === "edit") return () => edit(context, intent.exchange.input, input);
  return () => (intent.kind === "regenerate" ? regenerate : showAgain)(context, intent.exchange);
}

/** A turn that fails at once leaves an empty message in the tab. `sendMessage()` then means the one before it. */
function withoutEmptyReply(post: Post): Post {
  const { role, parts } = post.messages.at(-1)!;
  if (role !== "assistant" || parts.length > 0 || post.messages.length === 1) return post;
  return { ...post, messages: post.messages.slice(0, -1), messageId: undefined };
}

function edit(context: Context, old: TranscriptEntry, { content, messageId, notes }: NewInput): Showing {
  // Results that came with the old text answer calls of the reply before it, so they stay.
  const results = Array.isArray(old.message.content)
    ? old.message.content.filter(({ type }) => type === "tool_result")
    : [];
  const stream = context.chat.stream([...results, ...content], {
    ...replacing(context, old.seq, [messageId, content]),
    messageId,
    metadata: withNotes({ ...notesIn(old.metadata), ...notes, edited: true }),
  });
  return { stream, inputId: messageId, isOwn: true };
}

async function sendMessage(context: Context, input: NewInput): Promise<Showing> {
  const { chat, post, last, status } = context;
  const earlier = post.messages.slice(0, -1);
  if (last && isBehind(earlier, last)) throw stale();

  // The model must get an answer to each call before it can read the new message.
  const pending =
    last && !status.turnRunning ? (await chat.pending()).filter(({ state }) => state !== "lost") : [];
  const reply = pending.length > 0 ? earlier.findLast(({ id }) => id === replyIdOf(last!)) : undefined;
  const answers = reply && readAnswers(reply, pending, last!);
  const { results, outputs } = resultsOf(answers?.outputs ?? []);
  const decisions = new Map<string, Decision>();
  for (const { id } of pending) {
    if (!Object.hasOwn(outputs, id)) decisions.set(id, answers?.decisions.get(id) ?? { deny: MOVED_ON });
  }

  const whenBusy = pending.length > 0 ? "wait" : context.whenBusy;
  const stream = chat.stream([...results, ...input.content], {
    key: keyOf("say", input.messageId),
    messageId: input.messageId,
    metadata: withNotes({ ...input.notes, ...(results.length > 0 && { outputs }) }),
    decisions,
    whenBusy,
  });
  return { stream, inputId: input.messageId, isOwn: true };
}

/** Whether the tab lacks the newest exchange. Messages of its own that we never stored, as after a failure, do not count. */
function isBehind(messages: readonly UIMessage[], last: Exchange): boolean {
  if (messages.length === 0) return false;
  const reply = messages.findLast(({ id }) => id === replyIdOf(last));
  if (reply) {
    // Its user may be writing about a call that another tab has approved.
    const answered = last.rows.flatMap(({ message }) => resultIdsIn(message));
    return reply.parts.some(
      (part) => isToolPart(part) && part.state === "approval-requested" && answered.includes(part.toolCallId),
    );
  }
  const inputAt = messages.findLastIndex(({ id }) => last.input && id === inputIdOf(last.input));
  return inputAt < 0 || (messages[inputAt + 1]?.role === "assistant" && last.rows.length > 0);
}

async function regenerate(context: Context, exchange: Exchange): Promise<Showing> {
  const { chat, post, status } = context;
  const { input, rows } = exchange;
  // With no message named, this is also the retry after an error. Starting over could run a tool twice.
  const failedAfterTools =
    rows.at(-1)?.message.role === "user" && status.pendingCalls === 0 && !(await wasStopped(chat, exchange));
  if (!post.messageId && (status.turnRunning || status.turnInterrupted || failedAfterTools)) {
    return showAgain(context, exchange);
  }

  // The reply has been set aside already, and its replacement is on its way.
  if (rows.length === 0 && status.turnRunning && context.whenBusy !== "interrupt") {
    return showAgain(context, exchange);
  }

  const [next] = await chat.transcript({ after: input!.seq, limit: 1 });
  const stream = chat.stream(undefined, replacing(context, (rows[0] ?? next)?.seq, input!.seq));
  return { stream, exchange: { input, rows: [] }, isOwn: true };
}

async function answerCalls(context: Context, message: UIMessage, pending: PendingCall[]): Promise<Showing> {
  const { chat, last } = context;
  if (!last || message.id !== replyIdOf(last)) throw stale();
  const { decisions, outputs: parts, hasStoredAnswer } = readAnswers(message, pending, last);
  const stepsShown = message.parts.filter(({ type }) => type === "step-start").length;
  if (decisions.size + parts.length === 0) {
    if (hasStoredAnswer) return { ...(await showAgain(context, last)), stepsShown };
    throw new Refusal(409, "nothing_pending", "No tool call is waiting for what this message holds.");
  }
  const { results, outputs } = resultsOf(parts);
  const stream = chat.stream(results.length > 0 ? results : undefined, {
    key: keyOf("answer", context.status.seq, [...decisions], results),
    metadata: withNotes({ outputs }),
    decisions,
  });
  return { stream, exchange: last, stepsShown, isOwn: true };
}

/** For a POST that has been acted on before. It shows the reply, and finishes it only if it was cut off. */
async function showAgain({ chat, status, last, signal }: Context, exchange: Exchange): Promise<Showing> {
  if (exchange.input?.seq !== last?.input?.seq) return { exchange };
  if (status.turnRunning) {
    return (await following(chat, signal)) ?? { exchange: (await lastExchange(chat)) ?? exchange };
  }
  const endsInReply = exchange.rows.at(-1)?.message.role === "assistant";
  const lacksReply = !endsInReply && status.pendingCalls === 0 && !(await wasStopped(chat, exchange));
  return status.turnInterrupted || lacksReply
    ? { stream: chat.stream(), exchange, isOwn: true }
    : { exchange };
}

/** The turn that is running, as a part of the newest assistant message; undefined if there is none. */
export async function following(chat: Conversation, signal: AbortSignal): Promise<Showing | undefined> {
  const stream = await chat.follow({ signal });
  const last = stream && (await lastExchange(chat));
  return last
    ? { stream, exchange: await withoutGrantedApprovals(chat, last), turnId: stream.turnId }
    : undefined;
}

/** Only a plain message can steer, so one that replaces others waits instead. */
function replacing(
  { status, whenBusy }: Context,
  replaceFrom: number | undefined,
  what: unknown,
): SendOptions {
  return {
    key: keyOf("replace", status.seq, what),
    replaceFrom,
    expectSeq: status.turnRunning ? undefined : status.seq,
    whenBusy: whenBusy === "steer" ? "wait" : whenBusy,
  };
}

/** Copies of a POST that arrive together get one key, and so one turn. */
function keyOf(...parts: unknown[]): string {
  return `ai-sdk ${createHash("sha256").update(JSON.stringify(parts)).digest("base64url")}`;
}

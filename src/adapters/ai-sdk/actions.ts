import { createHash } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import type { Block, Conversation, Decision, SendOptions, Status, WhenBusy } from "../../index.ts";
import { readAnswers } from "./answers.ts";
import { findExchange, inputIdOf, lastExchange, replyIdOf, wasStopped, type Exchange } from "./exchanges.ts";
import { notesIn, resultsOf, withNotes, type Notes } from "./notes.ts";
import { MOVED_ON } from "./part-chunks.ts";
import type { UIMessage } from "./protocol.ts";
import type { Post } from "./read-post.ts";
import { badRequest, Refusal, stale } from "./refusals.ts";
import type { Showing } from "./show-reply.ts";
import { blocksOfParts } from "./user-parts.ts";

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

/** Does what a POST asks for, and returns what to show. */
export async function act(
  chat: Conversation,
  post: Post,
  whenBusy: WhenBusy,
  signal: AbortSignal,
): Promise<Showing> {
  // In this order, a turn that the status does not know of has written nothing that we miss, or fails `expectSeq`.
  const status = await chat.status();
  const context = { chat, post, whenBusy, status, signal, last: await lastExchange(chat) };
  const named = post.messages.findLast(({ id }) => id === post.messageId);
  const message =
    post.trigger === "submit-message" && named?.role === "assistant" ? named : post.messages.at(-1)!;
  if (message.role === "user") return actOnInput(context, message);
  if (post.trigger === "submit-message") return answerCalls(context, message);
  throw badRequest("A reply can be regenerated only after a user's message.");
}

async function actOnInput(context: Context, message: UIMessage): Promise<Showing> {
  const { chat, post, last } = context;
  const { content, layout } = blocksOfParts(message.parts);
  if (content.length === 0) throw badRequest("The message is empty.");
  const input = { content, messageId: message.id, notes: { layout, metadata: message.metadata } };
  const stored = await findExchange(chat, message.id);
  const isRegeneration = post.trigger === "regenerate-message";
  // A message that failed was never stored, so editing it is like sending it. Unless it was the first, and there are others.
  if (!stored && last && post.messageId && post.messages.length === 1) throw stale();
  if (!stored) return say(context, input);

  const isLast = stored.input.seq === last?.input?.seq;
  const storedContent = stored.input.message.content;
  const blocks = typeof storedContent === "string" ? [{ type: "text", text: storedContent }] : storedContent;
  const isSame = isDeepStrictEqual(
    blocks?.filter(({ type }) => type !== "tool_result"),
    content,
  );
  if (isSame && isRegeneration) return regenerate(context, stored, isLast);
  // After an edit has failed, the retry of `useChat` is a regeneration that holds the new text.
  const isEdit = isRegeneration || post.messageId === message.id;
  if (isSame && (isLast || !isEdit)) return isLast ? carryOn(context, stored) : { exchange: stored };
  if (!isEdit) throw new Refusal(409, "id_in_use", "Another message already has this id.");

  // Results that came with the old text answer calls of the reply before it, so they stay.
  const results = Array.isArray(storedContent)
    ? storedContent.filter(({ type }) => type === "tool_result")
    : [];
  const stream = chat.stream([...results, ...content], {
    ...replacing(context, stored.input.seq, [message.id, content]),
    messageId: message.id,
    metadata: withNotes({ ...notesIn(stored.input.metadata), ...input.notes }),
  });
  return { stream, inputId: message.id, isOwn: true };
}

async function say(
  context: Context,
  input: { content: Block[]; messageId: string; notes: Notes },
): Promise<Showing> {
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
  if (messages.length === 0 || messages.some(({ id }) => id === replyIdOf(last))) return false;
  const inputAt = messages.findLastIndex(({ id }) => last.input && id === inputIdOf(last.input));
  return inputAt < 0 || (messages[inputAt + 1]?.role === "assistant" && last.rows.length > 0);
}

async function regenerate(context: Context, exchange: Exchange, isLast: boolean): Promise<Showing> {
  const { chat, post, status } = context;
  const { input, rows } = exchange;
  const namesIt = post.messageId === replyIdOf(exchange) || post.messageId === inputIdOf(input!);
  // Unless it is named, the tab takes it for the last, and does not know what would go with it.
  if (!namesIt && !isLast) throw stale();
  const isUnfinished = isLast && (status.turnRunning || status.turnInterrupted);
  const isReplacedAlready = post.messageId && !namesIt && rows.length > 0;
  if (isReplacedAlready || (isUnfinished && !namesIt)) return carryOn(context, exchange);

  const [next] = await chat.transcript({ after: input!.seq, limit: 1 });
  const stream = chat.stream(undefined, replacing(context, (rows[0] ?? next)?.seq, input!.seq));
  return { stream, exchange: { input, rows: [] }, isOwn: true };
}

async function answerCalls(context: Context, message: UIMessage): Promise<Showing> {
  const { chat, last } = context;
  if (!last || message.id !== replyIdOf(last)) throw stale();
  const {
    decisions,
    outputs: parts,
    repeatsOne,
  } = readAnswers(message, await chat.pending({ running: true }), last);
  const stepsShown = message.parts.filter(({ type }) => type === "step-start").length;
  if (decisions.size + parts.length === 0) {
    if (repeatsOne) return { ...(await carryOn(context, last)), stepsShown };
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

/** For a POST that has been acted on before. It shows the last exchange, and finishes it only if it was cut off. */
async function carryOn({ chat, status, signal }: Context, exchange: Exchange): Promise<Showing> {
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
  const exchange = stream && (await lastExchange(chat));
  return stream && exchange ? { stream, exchange, turnId: stream.turnId } : undefined;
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

import type { Conversation, TranscriptEntry, Message } from "../../index.ts";

/** A user's message, and the replies and results up to the next. In a chat, those are one assistant message. */
export interface Exchange {
  readonly input: TranscriptEntry | undefined;
  readonly rows: readonly TranscriptEntry[];
}

const PAGE_ROWS = 32;
const MADE_ID = /^seq_(\d{1,9})$/;

export function inputIdOf({ messageId, seq }: TranscriptEntry): string {
  return messageId ?? `seq_${seq}`;
}

/** The id of the reply that a turn begins, after the input at this seq. It is known before the reply is stored. */
export function replyId(turnId: string | null | undefined, inputSeq = 0): string {
  return `${turnId ?? "reply"}_${inputSeq}`;
}

export function replyIdOf({ input, rows: [first] }: Exchange): string {
  return first?.messageId ?? replyId((first ?? input)?.turnId, input?.seq);
}

/** The exchanges before the row at a seq, newest first. */
export async function* exchangesBefore(chat: Conversation, seq = Infinity): AsyncGenerator<Exchange, void> {
  let rows: TranscriptEntry[] = [];
  // That row is read too, because an input may also hold the results that end the exchange before it.
  for await (const entry of entries(chat, "desc", seq === Infinity ? undefined : seq + 1)) {
    if (entry.seq < seq && isInput(entry)) {
      yield { input: entry, rows: rows.reverse() };
      rows = [];
    } else if (entry.seq < seq && entry.messageId !== undefined && entry.message.role === "assistant") {
      const [before] = await chat.transcript({ before: entry.seq, order: "desc", limit: 1 });
      // An import may have one assistant message after another.
      if (before && !isInput(before)) {
        yield { input: undefined, rows: [entry, ...rows.reverse()] };
        rows = [];
        continue;
      }
    }
    if (entry.message.role === "assistant" ? entry.seq < seq : hasResults(entry)) rows.push(entry);
  }
  if (rows.length > 0) yield { input: undefined, rows: rows.reverse() };
}

export async function lastExchange(chat: Conversation): Promise<Exchange | undefined> {
  return (await exchangesBefore(chat).next()).value ?? undefined;
}

/** The exchange that begins with the user's message of this id. It reads only that exchange. */
export async function findExchange(
  chat: Conversation,
  inputId: string,
): Promise<(Exchange & { input: TranscriptEntry }) | undefined> {
  const seq = Number(MADE_ID.exec(inputId)?.[1]);
  const [named] = await chat.transcript({ messageId: inputId, limit: 1 });
  const [input] = named || !seq ? [named] : await chat.transcript({ after: seq - 1, limit: 1 });
  if (!input || !isInput(input) || inputIdOf(input) !== inputId) return undefined;
  const rows: TranscriptEntry[] = [];
  for await (const entry of entries(chat, "asc", input.seq)) {
    if (entry.message.role === "assistant" || hasResults(entry)) rows.push(entry);
    if (isInput(entry)) break;
  }
  return { input, rows };
}

/** A stop leaves a reply with no stop reason, or no reply after the last input or result. */
export async function wasStopped(chat: Conversation, { input, rows }: Exchange): Promise<boolean> {
  const last = rows.findLast((row) => !isInput(row)) ?? input;
  if (!last?.turnId || last.stopReason !== null) return false;
  const [turn] = await chat.turns({ id: last.turnId });
  return turn?.status === "stopped" && turn.lastSeq === last.seq;
}

/** A call that has been approved and is running now must not be asked about again. */
export async function withoutGrantedApprovals(chat: Conversation, exchange: Exchange): Promise<Exchange> {
  if (!exchange.rows.findLast(({ message }) => message.role === "assistant")?.awaitsApproval?.length) {
    return exchange;
  }
  const started = (await chat.pending({ running: true })).filter(
    ({ state }) => state === "running" || state === "lost",
  );
  const isAwaited = (id: string): boolean => !started.some((call) => call.id === id);
  return {
    ...exchange,
    rows: exchange.rows.map((row) => ({
      ...row,
      awaitsApproval: row.awaitsApproval?.filter(isAwaited) ?? [],
    })),
  };
}

export function resultIdsIn({ content }: Message): string[] {
  return Array.isArray(content)
    ? content.flatMap((block) => (block.type === "tool_result" ? block.tool_use_id : []))
    : [];
}

async function* entries(
  chat: Conversation,
  order: "asc" | "desc",
  from: number | undefined,
): AsyncGenerator<TranscriptEntry> {
  for (let cursor = from, limit = 4; ; limit = Math.min(limit * 4, PAGE_ROWS)) {
    const page = await chat.transcript({ order, limit, [order === "asc" ? "after" : "before"]: cursor });
    yield* page;
    if (page.length < limit) return;
    cursor = page.at(-1)!.seq;
  }
}

function isInput({ message: { role, content } }: TranscriptEntry): boolean {
  return (
    role === "user" &&
    (!Array.isArray(content) || content.length === 0 || content.some(({ type }) => type !== "tool_result"))
  );
}

function hasResults({ message }: TranscriptEntry): boolean {
  return resultIdsIn(message).length > 0;
}

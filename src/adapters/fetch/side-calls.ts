import { TidemarkError } from "../../errors.ts";
import type { Conversation, Params } from "../../index.ts";
import type { Plan } from "./plan.ts";
import type { MessagesRequest } from "./read-request.ts";

/**
 * A call for a title often sends the start of the chat again. Taken for an edit, it would set the rest aside. What
 * gives it away is its system prompt, which has little in common with those of the replies around that place.
 */
export async function assertNoSideCall(
  chat: Conversation,
  { messages, params }: MessagesRequest,
  plan: Plan,
): Promise<void> {
  const replaced = plan.discarded.find(({ message }) => message.role === "assistant");
  if (!replaced || params.system === undefined) return;
  const seqs = [replaced.seq, plan.keptReplySeq].filter((seq) => seq !== undefined);
  const settings = await Promise.all(seqs.map(async (seq) => (await chat.explain(seq, { limit: 0 })).params));
  const known = settings.filter((each) => each !== null);
  // An imported reply has no settings to go by.
  const isSideCall =
    known.length > 0
      ? !known.some(({ system }) => areAlike(system, params.system))
      : messages.length === 1 && plan.discarded.length > 1;
  if (isSideCall) throw sideCall("It would replace stored messages, under another system prompt");
}

export function sideCall(problem: string): TidemarkError {
  return new TidemarkError(
    "invalid_message",
    `This request does not belong to the conversation of this \`fetch\`. ${problem}. Give a side call, such as one for a ` +
      'title, a plain client. If requests hold only new messages, use `chat.fetch({ history: "new" })`. ' +
      "If it is meant to replace what is stored, call `chat.rewind()` first.",
  );
}

/** A prompt may hold the time, or what was just retrieved. So most of the shorter one's wording is enough. */
function areAlike(one: Params["system"], other: Params["system"]): boolean {
  const [fewer, more] = [wordsIn(one), wordsIn(other)].sort((a, b) => a.size - b.size) as [
    Set<string>,
    Set<string>,
  ];
  if (fewer.size === 0) return more.size === 0;
  return [...fewer].filter((word) => more.has(word)).length > fewer.size / 2;
}

function wordsIn(system: Params["system"] = []): Set<string> {
  const text = typeof system === "string" ? system : system.map((block) => block.text).join(" ");
  // Pairs of words, because any two texts share "the" and "a".
  const words = text.match(/\S+/g) ?? [];
  return new Set(words.map((word, index) => `${words[index - 1] ?? ""} ${word}`));
}

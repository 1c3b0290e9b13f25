import type { PlainRecord } from "../../index.ts";
import { count } from "../terminal/words.ts";
import {
  blocksOf,
  callIdsOf,
  currentBranch,
  readEntries,
  resultsOf,
  type Entry,
} from "./claude-code-tree.ts";
import type { Fields, Located } from "./located.ts";

type Warn = (warning: string) => void;

const MISSING_RESULT = "The log holds no result for this call.";

/** The conversation in a Claude Code log, as the API saw it. Which branch counts is known only at the end. */
export async function* readClaudeCodeLog(
  values: AsyncIterable<Located>,
  warn: Warn,
): AsyncGenerator<Located<PlainRecord>> {
  const entries = await readEntries(values);
  const { branch, broken } = currentBranch(entries);
  if (branch.length === 0) {
    throw new Error("The file holds no messages. It was read as a Claude Code log, without its sub-agents.");
  }

  const kept = new Set(branch);
  const abandoned = [...entries.values()].filter((entry) => entry.role && !kept.has(entry));
  warnAbout(broken, "Joined to the line before, as the parent is not in the log", warn);
  warnAbout(abandoned, "Left out, as the user went back and took another branch", warn);
  for (const { line, role, content, timestamp } of withResultsInPlace(mergeReplies(branch), warn)) {
    yield { line, value: { type: "message", message: { role, content }, createdAt: timestamp } };
  }
}

/** Gathers each reply at its first line. Results may have been written between its lines. */
function mergeReplies(entries: Entry[]): Entry[] {
  const merged = new Map<string | Entry, Entry>();
  for (const entry of entries) {
    const key = entry.replyId ?? entry;
    const start = merged.get(key);
    merged.set(key, start ? { ...start, content: [...blocksOf(start), ...blocksOf(entry)] } : entry);
  }
  return [...merged.values()];
}

/** Follows each reply with one message that holds all of its results, in the order of its calls. */
function withResultsInPlace(entries: Entry[], warn: Warn): Entry[] {
  const unclaimed = new Map<unknown, { block: Fields; entry: Entry }>();
  for (const entry of entries) {
    for (const block of resultsOf(entry)) unclaimed.set(block.tool_use_id, { block, entry });
  }

  const spoken = entries.flatMap(withoutResults);
  const unanswered: Entry[] = [];
  const messages = spoken.flatMap((entry) => {
    const callIds = callIdsOf(entry);
    const answers = callIds.map((id) => unclaimed.get(id));
    for (const id of callIds) unclaimed.delete(id);
    // At the end of the log a call is only pending. Anywhere else, the API would refuse it without a result.
    const mayWait = entry === spoken.at(-1);
    if (!mayWait && answers.includes(undefined)) unanswered.push(entry);
    const results = callIds.map(
      (id, index) => answers[index]?.block ?? (mayWait ? undefined : errorResult(id)),
    );
    const content = results.filter((result) => result !== undefined);
    const place = answers.find(Boolean)?.entry ?? entry;
    return content.length > 0 ? [entry, { ...place, role: "user" as const, content }] : [entry];
  });

  const orphans = new Set([...unclaimed.values()].map(({ entry }) => entry));
  warnAbout(unanswered, "Given an error result, as a tool call has none in the log", warn);
  warnAbout([...orphans], "A tool result was left out, as its call is not in the log", warn);
  return messages;
}

function withoutResults(entry: Entry): Entry[] {
  if (resultsOf(entry).length === 0) return [entry];
  const content = blocksOf(entry).filter((block) => block.type !== "tool_result");
  return content.length > 0 ? [{ ...entry, content }] : [];
}

function errorResult(callId: unknown): Fields {
  return { type: "tool_result", tool_use_id: callId, is_error: true, content: MISSING_RESULT };
}

function warnAbout([first, ...others]: Entry[], what: string, warn: Warn): void {
  if (first) {
    warn(`Line ${first.line}${others.length > 0 ? ` and ${count(others.length, "other")}` : ""}: ${what}.`);
  }
}

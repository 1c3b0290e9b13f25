import { isFields, LineError, type Fields, type Located } from "./located.ts";

// A Claude Code log is a tree: each line names its parent. It forks where the user went back and tried
// again, and also at parallel tool calls, where each result hangs from its own call.

const ZONED_TIME = /^\d{4}-\d\d-\d\d[T ][\d:.]+(Z|[+-]\d\d:?\d\d)$/;

/** One line of the log. */
export interface Entry {
  line: number;
  parentId: string | undefined;
  /** A prompt that says that nothing came before it, as when the first one was edited. */
  isRoot?: boolean;
  /** Undefined for the program's own notes, which only link other lines. */
  role: "user" | "assistant" | undefined;
  content: string | Fields[];
  /** A reply is written one block to a line, each with this id. */
  replyId: string | undefined;
  timestamp: string | undefined;
}

/** The lines of the main conversation, in order, by id. Only what an import needs is kept of each. */
export async function readEntries(values: AsyncIterable<Located>): Promise<Map<string, Entry>> {
  const entries = new Map<string, Entry>();
  for await (const { line, value } of values) {
    if (!isFields(value) || typeof value.type !== "string") {
      throw new LineError(line, "This has no `type`, so it is not a line of a Claude Code log.");
    }
    if (value.isSidechain === true) continue;
    const entry = toEntry(line, value);
    const id = textOf(value.uuid) ?? (entry.role && `line ${line} item ${entries.size}`);
    // A resumed session may write earlier lines again.
    if (id !== undefined && !entries.has(id)) entries.set(id, entry);
  }
  return entries;
}

/** The messages that led to the last one, and the lines whose parent is missing. */
export function currentBranch(byId: Map<string, Entry>): { branch: Entry[]; broken: Entry[] } {
  const entries = [...byId.values()];
  const preceding = new Map(entries.map((entry, index) => [entry, entries[index - 1]]));
  const ancestors = new Set<Entry>();
  const broken: Entry[] = [];
  for (let entry = entries.findLast(({ role }) => role); entry && !ancestors.has(entry);) {
    ancestors.add(entry);
    const parent = byId.get(entry.parentId ?? "");
    if (entry.parentId !== undefined && !parent) broken.push(entry);
    // Stopping at a break would lose everything before it.
    entry = parent ?? (entry.isRoot ? undefined : preceding.get(entry));
  }

  const replyIds = new Set([...ancestors].flatMap(({ replyId }) => replyId ?? []));
  const isOnBranch = (entry: Entry): boolean => ancestors.has(entry) || replyIds.has(entry.replyId ?? "");
  const callIds = new Set(entries.filter(isOnBranch).flatMap(callIdsOf));
  const answersBranch = (entry: Entry): boolean =>
    resultsOf(entry).some((result) => callIds.has(result.tool_use_id));
  const branch = entries.filter((entry) => entry.role && (isOnBranch(entry) || answersBranch(entry)));
  return { branch, broken: broken.reverse() };
}

export function blocksOf({ content }: Entry): Fields[] {
  return typeof content === "string" ? [{ type: "text", text: content }] : content;
}

export function callIdsOf(entry: Entry): unknown[] {
  return blocksOf(entry).flatMap((block) => (block.type === "tool_use" ? [block.id] : []));
}

export function resultsOf(entry: Entry): Fields[] {
  return blocksOf(entry).filter((block) => block.type === "tool_result");
}

function toEntry(line: number, fields: Fields): Entry {
  const { type, message, isApiErrorMessage } = fields;
  // The boundary of a compaction has no parent, only a logical one.
  const parentId = textOf(fields.parentUuid) ?? textOf(fields.logicalParentUuid);
  const link = { line, parentId, timestamp: undefined };
  if ((type !== "user" && type !== "assistant") || isApiErrorMessage === true) {
    return { ...link, role: undefined, content: [], replyId: undefined };
  }

  const { id, content } = isFields(message) ? message : ({} as Fields);
  if (typeof content !== "string" && !(Array.isArray(content) && content.every(isFields))) {
    throw new LineError(line, "This line's `message.content` is neither text nor an array of blocks.");
  }
  const replyId = type === "assistant" ? textOf(id) : undefined;
  const isRoot = type === "user" && fields.parentUuid === null && !parentId && !fields.isCompactSummary;
  return { ...link, isRoot, role: type, content, replyId, timestamp: timeOf(line, textOf(fields.timestamp)) };
}

/** A log that went through another tool may spell its times differently. One without a zone would be a guess. */
function timeOf(line: number, text: string | undefined): string | undefined {
  if (text === undefined) return undefined;
  if (ZONED_TIME.test(text) && !Number.isNaN(Date.parse(text))) return new Date(text).toISOString();
  throw new LineError(line, "The `timestamp` is not a time with its zone, such as 2027-01-31T09:00:00Z.");
}

function textOf(value: unknown): string | undefined {
  return typeof value === "string" && value !== "" ? value : undefined;
}

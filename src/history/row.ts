import type {
  BetaContentBlockParam,
  BetaMessageParam,
  BetaToolReferenceBlockParam,
  BetaToolUseBlock,
} from "@anthropic-ai/sdk/resources/beta/messages/messages";

export type Message = BetaMessageParam;
export type Block = BetaContentBlockParam;
export type ToolCall = BetaToolUseBlock;

/** The position of the summary. Messages start at 1. */
export const SUMMARY_SEQ = 0;

/** A live message, exactly as it was given. */
export interface Row {
  readonly seq: number;
  readonly message: Message;
  readonly flags: RowFlags;
  /** Length of its stored JSON. */
  readonly length: number;
}

/** What we know about a row beyond its message. Most rows have none. */
export interface RowFlags {
  /** Why a reply stopped, where that changes what may be sent back. */
  readonly stop?: "paused" | "cut_off" | "discarded";
  /** The message holds a lone surrogate. Noted once, so that loading need not search for one. */
  readonly unpaired?: true;
  readonly pinned?: true;
  /** Marks a repeated copy, and holds the seqs of the persistent messages that it repeats. */
  readonly restates?: readonly number[];
  /** The first row written under an idempotency key: what the call held, and how many rows an append wrote. */
  readonly keyed?: { readonly fingerprint: string; readonly count?: number };
  /** On a reply that left calls pending: those that await approval. The others await a result. */
  readonly awaitsApproval?: readonly string[];
  /** Where the row's results are denials: the reason for each, by call id. */
  readonly denied?: Readonly<Record<string, string>>;
  /** Only in format 1: the last row of a turn that ran to its end. */
  readonly endsTurn?: true;
  /** Only on the summary's row: what the summary stands in for. */
  readonly covers?: Coverage;
}

/** What a summary stands in for. It is stored with the summary, so an undo restores both at once. */
export interface Coverage {
  readonly compactionId: string;
  /** The last summarized seq; 0 for a summary that was made elsewhere. */
  readonly watermark: number;
  /** The newest summarized row that is not a repeated copy. */
  readonly tipSeq: number;
  readonly lastRole: Message["role"];
  readonly awaitsReply: boolean;
  /** The persistent messages that were summarized: instructions and pinned messages, which must still apply. */
  readonly standing: readonly { readonly seq: number; readonly message: Message }[];
  /** Older instructions were too many to repeat, and are left to the summary. */
  readonly omitsInstructions?: true | undefined;
}

export const NO_FLAGS: RowFlags = Object.freeze({});
const NO_BLOCKS: readonly Block[] = Object.freeze([]);

/** The message's blocks. Plain string content has none. */
export function blocksOf(message: Message): readonly Block[] {
  return Array.isArray(message.content) ? message.content : NO_BLOCKS;
}

/** The message's content with a plain string spelled out as a text block. */
export function contentOf(message: Message): readonly Block[] {
  return typeof message.content === "string" ? [{ type: "text", text: message.content }] : blocksOf(message);
}

/** The blocks inside a tool result. */
export function nestedBlocksOf(block: Block): readonly Block[] {
  return block.type === "tool_result" && Array.isArray(block.content)
    ? (block.content as Block[])
    : NO_BLOCKS;
}

export function withContent(message: Message, content: readonly Block[]): Message {
  return Object.freeze({ ...message, content: Object.freeze(content) }) as Message;
}

export function isThinking(block: Block): boolean {
  return block.type === "thinking" || block.type === "redacted_thinking";
}

export function isToolResult(block: Block): block is Block & { type: "tool_result" } {
  return block.type === "tool_result";
}

export function isMedia(block: Block): boolean {
  return block.type === "image" || block.type === "document" || block.type === "container_upload";
}

export function isSignedSummary(block: Block): boolean {
  return block.type === "compaction" && Boolean(block.signature);
}

/** The id of a call that the API runs itself. Block types are an open set, so this goes by the suffix. */
export function serverCallId(block: Block): string | undefined {
  return "id" in block && block.type.endsWith("_tool_use") ? block.id : undefined;
}

/** The id of the server-side call that this block answers. */
export function serverResultId(block: Block): string | undefined {
  return "tool_use_id" in block && block.type.endsWith("_tool_result") ? block.tool_use_id : undefined;
}

/** The id of the call that a block makes or answers, whoever runs the tool. */
export function callIdOf(block: Block): string | undefined {
  if (block.type === "tool_use") return block.id;
  return isToolResult(block) ? block.tool_use_id : (serverCallId(block) ?? serverResultId(block));
}

/** The tool that a block names without defining it. */
export function referencedTool(block: Block): string | undefined {
  const given = block as Block | BetaToolReferenceBlockParam;
  if (given.type === "tool_reference") return given.tool_name;
  const isChange = given.type === "tool_addition" || given.type === "tool_removal";
  return isChange && given.tool.type === "tool_reference" ? given.tool.name : undefined;
}

/** Whether a block can point at something. Most histories have none, and need no pass over them. */
export function isReference(block: Block): boolean {
  if (block.type === "text") return Boolean(block.citations?.length);
  if (isToolResult(block)) return nestedBlocksOf(block).some((inner) => referencedTool(inner) !== undefined);
  return block.type === "tool_search_tool_result" || referencedTool(block) !== undefined;
}

export function coverageOf(rows: readonly Row[]): Coverage | undefined {
  return rows[0]?.flags.covers;
}

/** The compaction whose summary leads the rows. */
export function summaryId(rows: readonly Row[]): string | null {
  return coverageOf(rows)?.compactionId ?? null;
}

/** The seq of the newest message that people said or heard, live or summarized; 0 when there is none. */
export function tipSeq(rows: readonly Row[]): number {
  const tip = rows.findLast((row) => !row.flags.restates);
  return tip?.flags.covers?.tipSeq ?? tip?.seq ?? 0;
}

/** Maps and filters. The same array comes back when nothing changed, so most rows are never copied. */
export function mapBlocks(
  blocks: readonly Block[],
  change: (block: Block, index: number) => Block | undefined,
): readonly Block[] {
  let changed: Block[] | undefined;
  for (let index = 0; index < blocks.length; index++) {
    const block = change(blocks[index]!, index);
    if (block !== blocks[index]) changed ??= blocks.slice(0, index);
    if (block) changed?.push(block);
  }
  return changed ?? blocks;
}

export function withNested(block: Block, nested: readonly Block[]): Block {
  if (nested === nestedBlocksOf(block)) return block;
  return Object.freeze({ ...block, content: Object.freeze(nested) }) as Block;
}

export function textBlock(text: string): Block {
  return Object.freeze({ type: "text", text });
}

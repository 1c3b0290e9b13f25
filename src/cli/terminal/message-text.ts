import type { TranscriptEntry } from "../../index.ts";
import { safeLine } from "./safe-text.ts";
import { time } from "./words.ts";

type Message = TranscriptEntry["message"];

/** The fields that are read here, of any block, including types that the API has yet to gain. */
interface Block {
  type: string;
  text?: string;
  thinking?: string;
  name?: string;
  input?: unknown;
  content?: unknown;
  is_error?: boolean;
}

/** A piece of a message. Plain prose has no label, and an attachment has no text. */
export interface Part {
  label?: string;
  text: string;
}

export function partsOf({ content }: Message): Part[] {
  return typeof content === "string" ? [{ text: content }] : ((content ?? []) as Block[]).map(toPart);
}

export function headingOf({ seq, message, state, createdAt }: TranscriptEntry): string {
  return `${seq} ${message.role}, ${time(createdAt)}${state === "live" ? "" : ` (${state})`}`;
}

/** The text is indented, so that none of it can pass for the heading of another message. */
export function entryText(entry: TranscriptEntry): string {
  const body = partsOf(entry.message).map(partText).join("\n");
  return `#${headingOf(entry)}\n${indent(body)}\n`;
}

export function indent(text: string): string {
  return text.replace(/(^|\n)(?=[^\n])/g, "$1  ");
}

function partText({ label, text }: Part): string {
  return label === undefined ? text : `[${safeLine(label)}] ${text}`.trimEnd();
}

function toPart({ type, text = "", thinking = "", name, input, content, is_error }: Block): Part {
  if (type === "text") return { text };
  if (type === "thinking") return { label: type, text: thinking };
  if (type === "compaction") return { label: "summary", text: nestedText(content) };
  if (type.endsWith("tool_use")) return { label: `call ${name}`, text: JSON.stringify(input ?? {}) };
  if (type === "tool_result") return { label: is_error ? "error" : "result", text: nestedText(content) };
  return { label: type, text: nestedText(content) };
}

function nestedText(content: unknown): string {
  if (typeof content === "string") return content;
  if (!Array.isArray(content)) return "";
  const blocks = (content as (Block | null)[]).filter((block) => typeof block?.type === "string") as Block[];
  return blocks.map((block) => partText(toPart(block))).join("\n");
}

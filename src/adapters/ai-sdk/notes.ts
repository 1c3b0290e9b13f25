import type { Block, Metadata } from "../../index.ts";
import type { ToolPart, UIPart } from "./protocol.ts";
import { TidemarkError } from "../../errors.ts";

/** What a UI message has and the API's has not. It is kept in the row's metadata, under `aiSdk`. */
export interface Notes {
  /** The UI message's own metadata. */
  readonly metadata?: unknown;
  /** On an input: its parts, without the text and the files that its blocks hold. */
  readonly layout?: readonly PartLayout[];
  /** On an input: it replaced an earlier version of itself. */
  readonly edited?: true;
  /** On results that came from a browser or an import: what each was before it became text. */
  readonly outputs?: Readonly<Record<string, OutputKind>>;
  /** On an imported reply: the parts that the model is not sent, each with the index of the block that it precedes. */
  readonly extras?: readonly { readonly before: number; readonly part: UIPart }[];
}

export interface PartLayout {
  readonly part: UIPart;
  /** The index of its block, if it has one. */
  readonly block?: number;
}

export type OutputKind = "text" | "json" | "error" | "denied";
export type ToolResult = Extract<Block, { type: "tool_result" }>;

export function notesIn(metadata: Metadata | null): Notes {
  return (metadata?.aiSdk as Notes | undefined) ?? {};
}

export function withNotes(notes: Notes): Metadata {
  return { aiSdk: notes };
}

/** The results that these parts bring, with the notes that turn them back into the same parts. */
export function resultsOf(parts: readonly ToolPart[]): {
  results: ToolResult[];
  outputs: Record<string, OutputKind>;
} {
  const all = parts.map((part) => ({ id: part.toolCallId, ...outputOf(part) }));
  return {
    results: all.map(({ id, kind, text }) => ({
      type: "tool_result",
      tool_use_id: id,
      content: text,
      ...((kind === "error" || kind === "denied") && { is_error: true }),
    })),
    outputs: Object.fromEntries(all.map(({ id, kind }) => [id, kind])),
  };
}

function outputOf({ state, output, errorText }: ToolPart): { kind: OutputKind; text: string } {
  if (state === "output-denied") return { kind: "denied", text: "The call was denied." };
  // The API refuses an error with no text.
  if (state === "output-error") {
    return { kind: "error", text: (typeof errorText === "string" && errorText) || "The tool failed." };
  }
  if (state !== "output-available") return { kind: "error", text: "The call was never answered." };
  return typeof output === "string"
    ? { kind: "text", text: output }
    : { kind: "json", text: toJson(output ?? null) };
}

function toJson(output: unknown): string {
  try {
    return JSON.stringify(output);
  } catch {
    throw new TidemarkError("invalid_message", "A tool's output is nested too deeply, or is not JSON.");
  }
}

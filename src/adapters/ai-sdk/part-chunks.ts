import type { BetaTextCitation } from "@anthropic-ai/sdk/resources/beta/messages/messages";
import type { Notes, ToolResult } from "./notes.ts";
import { isToolPart, toolNameOf, type Chunk, type UIPart } from "./protocol.ts";

/** The reason that a pending call is denied with when its user writes a message and does not answer it. */
export const MOVED_ON = "The user sent a new message instead of answering.";

/** What is known of a result beyond its block. */
export interface ResultOrigin {
  readonly notes: Notes;
  readonly denial: string | undefined;
}

const PRIVATE_FIELD = /^encrypted_|^signature$/;

/** Undefined for a call that its user passed over. No stream can change an earlier message, so the tab keeps it open. */
export function outputChunk(
  { tool_use_id: toolCallId, content = "", is_error: isError }: ToolResult,
  { notes, denial }: ResultOrigin,
): Chunk | undefined {
  if (denial === MOVED_ON) return undefined;
  const kind = notes.outputs?.[toolCallId];
  if (denial !== undefined || kind === "denied") return { type: "tool-output-denied", toolCallId };
  // What a tool on the server throws is for the model. It may name hosts, paths or keys.
  if (isError) {
    return {
      type: "tool-output-error",
      toolCallId,
      errorText: kind === "error" ? content : "The tool failed.",
    };
  }
  return {
    type: "tool-output-available",
    toolCallId,
    output: kind === "json" ? JSON.parse(content as string) : content,
  };
}

/** For the result of a tool that the API ran itself. */
export function serverOutputChunk(block: {
  tool_use_id: string;
  content?: unknown;
  is_error?: boolean;
}): Chunk {
  const fields = { toolCallId: block.tool_use_id, providerExecuted: true };
  const { error_code: code } = Object(block.content) as { error_code?: string };
  if (code || block.is_error) {
    return { type: "tool-output-error", ...fields, errorText: code ?? "The tool failed." };
  }
  return { type: "tool-output-available", ...fields, output: withoutPrivateFields(block.content ?? null) };
}

/** `key` is the same for citations of one source. */
export function sourceChunk(citation: BetaTextCitation): { key: string; chunk: Chunk } {
  if ("url" in citation || "source" in citation) {
    const url = "url" in citation ? citation.url : citation.source;
    const title = citation.title ?? undefined;
    const isLink = /^https?:\/\//i.test(url);
    const chunk = isLink
      ? { type: "source-url", url, title }
      : { type: "source-document", mediaType: "text/plain", title: title ?? url };
    return { key: url, chunk };
  }
  const mediaType = citation.type === "page_location" ? "application/pdf" : "text/plain";
  const title = citation.document_title ?? `Document ${citation.document_index + 1}`;
  return { key: `document ${citation.document_index}`, chunk: { type: "source-document", mediaType, title } };
}

/** The chunks that make an imported part which has no block. */
export function chunksOfPart(part: UIPart): Chunk[] {
  if (part.type === "reasoning") {
    const id = typeof part.id === "string" ? part.id : "imported";
    return [
      { type: "reasoning-start", id },
      { type: "reasoning-delta", id, delta: part.text },
      { type: "reasoning-end", id },
    ];
  }
  if (!isToolPart(part)) return /^(?:data-|source-|file$)/.test(part.type) ? [part] : [];
  const { toolCallId, input, output, errorText } = part;
  return [
    { type: "tool-input-available", toolCallId, toolName: toolNameOf(part), input, providerExecuted: true },
    errorText
      ? { type: "tool-output-error", toolCallId, errorText }
      : serverOutputChunk({ tool_use_id: toolCallId, content: output }),
  ];
}

function withoutPrivateFields(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(withoutPrivateFields);
  if (typeof value !== "object" || value === null) return value;
  const shown = Object.entries(value).filter(([key]) => !PRIVATE_FIELD.test(key));
  return Object.fromEntries(shown.map(([key, inner]) => [key, withoutPrivateFields(inner)]));
}

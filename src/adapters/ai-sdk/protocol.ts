// The AI SDK's chat protocol, as far as we use it. Nothing is imported from `ai`, so any version of it will do.

export interface UIMessage {
  id: string;
  role: "user" | "assistant" | "system";
  parts: UIPart[];
  metadata?: unknown;
}

export interface UIPart {
  type: string;
  [field: string]: unknown;
}

export interface ToolPart extends UIPart {
  toolCallId: string;
  state?: string;
  input?: unknown;
  output?: unknown;
  errorText?: string;
  approval?: { id?: string; approved?: boolean; reason?: string };
}

/** One event of a UI message stream. */
export type Chunk = UIPart;

export function isToolPart(part: UIPart): part is ToolPart {
  return (
    (part.type.startsWith("tool-") || part.type === "dynamic-tool") && typeof part.toolCallId === "string"
  );
}

export function toolNameOf(part: ToolPart): string {
  return part.type === "dynamic-tool" ? String(part.toolName) : part.type.slice("tool-".length);
}

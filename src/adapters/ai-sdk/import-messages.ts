import { TidemarkError } from "../../errors.ts";
import type { Block, PlainRecord } from "../../index.ts";
import { resultsOf, withNotes, type Notes } from "./notes.ts";
import { isToolPart, toolNameOf, type ToolPart, type UIPart } from "./protocol.ts";
import { blocksOfParts } from "./user-parts.ts";

/** A `UIMessage` of the AI SDK, of version 5 or later. */
export interface UIMessageLike {
  readonly id?: string;
  readonly role: string;
  readonly parts: readonly object[];
  readonly metadata?: unknown;
}

const KNOWN_PART = /^(?:text|file|step-start|reasoning(?:-file)?|custom|source-(?:url|document)|data-.+)$/;

export function isUIMessage(item: unknown): item is UIMessageLike {
  return (
    typeof item === "object" &&
    item !== null &&
    !("type" in item) &&
    "parts" in item &&
    Array.isArray(item.parts)
  );
}

/** A reply becomes a row for each of its steps, and one for each step's results. `callIds` are those used so far. */
export function recordsOfUIMessage(message: UIMessageLike, callIds: Set<string>): PlainRecord[] {
  const { id, role, metadata, createdAt } = message as UIMessageLike & { createdAt?: string | Date };
  const parts = message.parts as UIPart[];
  if (
    !["user", "assistant", "system"].includes(role) ||
    parts.some((part) => typeof part?.type !== "string")
  ) {
    throw new TidemarkError(
      "invalid_import",
      "This has `parts`, but is not a UIMessage of the AI SDK: it needs a known `role`, and each part a `type`. Nothing was imported.",
    );
  }
  // A part that we passed over might be something that was said.
  const unknown = parts.findIndex((part) => !isToolPart(part) && !KNOWN_PART.test(part.type));
  if (unknown >= 0) {
    const problem = `The message's parts[${unknown}] is of no type that the AI SDK has had since version 5`;
    throw new TidemarkError("invalid_import", `${problem}. Convert or remove it. Nothing was imported.`);
  }
  const rows =
    role === "assistant"
      ? stepsOf(parts).flatMap((step) => rowsOfStep(step, callIds))
      : [rowOfInput(role, parts)];
  return rows.map(({ notes, ...row }, index) => ({
    type: "message",
    message: row,
    metadata: withNotes(index === 0 ? { ...notes, metadata } : notes),
    ...(index === 0 && id && { messageId: id }),
    ...(createdAt && { createdAt: createdAt instanceof Date ? createdAt.toISOString() : createdAt }),
  }));
}

interface Row {
  readonly role: string;
  readonly content: Block[];
  readonly notes: Notes;
}

function rowOfInput(role: string, parts: readonly UIPart[]): Row {
  const { content, layout } = blocksOfParts(parts, { keepsUnreadable: true });
  return { role, content, notes: { layout } };
}

/** Some applications drop the `step-start` parts. Text after a call then marks the next step. */
function stepsOf(parts: readonly UIPart[]): UIPart[][] {
  const hasMarks = parts.some(({ type }) => type === "step-start");
  const steps: UIPart[][] = [[]];
  let hasCall = false;
  for (const part of parts) {
    const isNext: boolean =
      part.type === "step-start" || (!hasMarks && hasCall && ["text", "reasoning"].includes(part.type));
    if (isNext && steps.at(-1)!.length > 0) steps.push([]);
    hasCall = (hasCall && !isNext) || isClientCall(part);
    if (part.type !== "step-start") steps.at(-1)!.push(part);
  }
  return steps.filter((step, index) => index === 0 || step.length > 0);
}

/** Reasoning is only shown. It may be another model's, and a signature is bound to the request that got it. */
function rowsOfStep(parts: readonly UIPart[], callIds: Set<string>): Row[] {
  const content: Block[] = [];
  const extras: { before: number; part: UIPart }[] = [];
  const calls: ToolPart[] = [];
  for (const part of parts) {
    if (isClientCall(part)) {
      const call = { ...part, toolCallId: freeId(part.toolCallId, callIds) };
      const isObject = typeof call.input === "object" && call.input !== null && !Array.isArray(call.input);
      calls.push(call);
      content.push({
        type: "tool_use",
        id: call.toolCallId,
        name: toolNameOf(call),
        input: isObject ? call.input : {},
      });
    } else if (part.type === "text") content.push({ type: "text", text: part.text as string });
    else extras.push({ before: content.length, part: withoutProviderData(part) });
  }
  const reply = { role: "assistant", content, notes: extras.length > 0 ? { extras } : {} };
  if (calls.length === 0) return [reply];
  const { results, outputs } = resultsOf(calls);
  return [reply, { role: "user", content: results, notes: { outputs } }];
}

/** Other providers' ids hold characters that the API refuses, and some start again at `call_0` in each message. */
function freeId(given: string, used: Set<string>): string {
  let id = given.replace(/[^\w-]/g, "_");
  while (used.has(id)) id += `_${used.size}`;
  used.add(id);
  return id;
}

function isClientCall(part: UIPart): part is ToolPart {
  return isToolPart(part) && !part.providerExecuted;
}

function withoutProviderData(part: UIPart): UIPart {
  return Object.fromEntries(
    Object.entries(part).filter(([key]) => !/providerMetadata$/i.test(key)),
  ) as UIPart;
}

import type {
  BetaContentBlock,
  BetaRawContentBlockDelta,
  BetaTextCitation,
} from "@anthropic-ai/sdk/resources/beta/messages/messages";
import type { TranscriptEntry, TurnEvent } from "../../index.ts";
import { notesIn, type ToolResult } from "./notes.ts";
import {
  outputChunk,
  serverOutputChunk,
  sourceChunk,
  chunksOfPart,
  type ResultOrigin,
} from "./part-chunks.ts";
import type { Chunk } from "./protocol.ts";

/** A block that has started. `json` is a call's input so far. */
interface OpenBlock {
  readonly block: BetaContentBlock;
  readonly id: string;
  readonly citations: BetaTextCitation[];
  json: string;
}

/**
 * Turns one assistant message into chunks, from stored rows and live events alike. A reload is built from these
 * same chunks, and so shows what the tab did.
 */
export class ReplyWriter {
  /** How many steps have begun. A reply that shows nothing is one only after calls. */
  steps = 0;
  readonly #write: (chunk: Chunk) => void;
  readonly #open = new Map<number, OpenBlock>();
  readonly #callIds = new Set<string>();
  readonly #approvals = new Set<string>();
  /** The keys of the sources that have been shown, and the step of each. */
  readonly #sources = new Map<string, number>();
  /** The step's calls to the application's tools. A browser may run one, so they are completed only once stored. */
  #calls: OpenBlock[] = [];
  #isInStep = false;

  constructor(write: (chunk: Chunk) => void) {
    this.#write = write;
  }

  addRow({ message, metadata, stopReason, awaitsApproval = [], denied = {} }: TranscriptEntry): void {
    const { content } = message;
    const blocks = (
      typeof content === "string" ? [{ type: "text", text: content }] : content
    ) as BetaContentBlock[];
    const notes = notesIn(metadata);
    if (message.role === "user") {
      for (const result of (blocks as unknown as ToolResult[]).filter(({ type }) => type === "tool_result")) {
        this.#answer(result, {
          notes,
          denial: Object.hasOwn(denied, result.tool_use_id) ? denied[result.tool_use_id] : undefined,
        });
      }
      return;
    }
    if (notes.metadata !== undefined) {
      this.#write({ type: "message-metadata", messageMetadata: notes.metadata });
    }
    for (let index = 0; index <= blocks.length; index++) {
      for (const { before, part } of notes.extras ?? []) {
        if (before === index) for (const chunk of chunksOfPart(part)) this.#show(chunk);
      }
      if (index < blocks.length) this.#addBlock(index, blocks[index]!);
    }
    this.#endStep(stopReason);
    for (const id of awaitsApproval) this.#askApproval(id);
  }

  addEvent(event: TurnEvent): void {
    switch (event.type) {
      case "content_block_delta":
        return this.#addDelta(this.#open.get(event.index), event.delta);
      case "message_start":
        return event.message.content.forEach((block, index) => this.#addBlock(index, block));
      case "content_block_start":
        return this.#startBlock(event.index, event.content_block);
      case "content_block_stop":
        return this.#endBlock(event.index);
      case "reply_stored":
        return this.#endStep(event.stopReason);
      case "approval_required":
        return this.#askApproval(event.call.id);
      case "tool_progress":
        if (!this.#callIds.has(event.callId)) return;
        return this.#write({
          type: "tool-output-available",
          toolCallId: event.callId,
          output: event.data,
          preliminary: true,
        });
      case "tool_result":
        return this.#answer(event.result, { notes: notesIn(event.metadata), denial: event.reason });
      case "restart":
        return this.#restart();
    }
  }

  /** Ends the message as stopped by its user. */
  markStopped(): void {
    this.#endOpenText();
    this.#endAfterCalls({ stopped: true });
  }

  /**
   * `useChat` posts again by itself if the last step has calls that all have results, so an empty step follows
   * those. The metadata makes it take that step in.
   */
  #endAfterCalls(messageMetadata: object): void {
    if (this.#calls.length > 0) this.#beginStep();
    this.#write({ type: "message-metadata", messageMetadata });
  }

  #addBlock(index: number, block: BetaContentBlock): void {
    this.#startBlock(index, block);
    this.#endBlock(index);
  }

  #startBlock(index: number, block: BetaContentBlock): void {
    const id = "input" in block ? block.id : `${this.steps + (this.#isInStep ? 0 : 1)}-${index}`;
    const open = {
      block,
      id,
      json: "",
      citations: block.type === "text" ? [...(block.citations ?? [])] : [],
    };
    this.#open.set(index, open);
    if (block.type === "text") {
      this.#show({ type: "text-start", id });
      if (block.text) this.#write({ type: "text-delta", id, delta: block.text });
    } else if (block.type === "thinking") {
      this.#show({ type: "reasoning-start", id });
      if (block.thinking) this.#write({ type: "reasoning-delta", id, delta: block.thinking });
    } else if ("input" in block) {
      this.#show({ type: "tool-input-start", ...callFields(open) });
      this.#callIds.add(id);
    } else if ("tool_use_id" in block && this.#callIds.has(block.tool_use_id)) {
      this.#write(serverOutputChunk(block));
    }
  }

  #addDelta(open: OpenBlock | undefined, delta: BetaRawContentBlockDelta): void {
    if (!open) return;
    const { id } = open;
    if (delta.type === "text_delta") this.#write({ type: "text-delta", id, delta: delta.text });
    else if (delta.type === "thinking_delta") {
      this.#write({ type: "reasoning-delta", id, delta: delta.thinking });
    } else if (delta.type === "citations_delta") open.citations.push(delta.citation);
    else if (delta.type === "input_json_delta") {
      open.json += delta.partial_json;
      this.#write({ type: "tool-input-delta", toolCallId: id, inputTextDelta: delta.partial_json });
    }
  }

  #endBlock(index: number): void {
    const open = this.#open.get(index);
    if (!open) return;
    this.#open.delete(index);
    const { block, id } = open;
    if (block.type === "text") this.#write({ type: "text-end", id });
    else if (block.type === "thinking") this.#write({ type: "reasoning-end", id });
    else if (block.type === "tool_use") this.#calls.push(open);
    else if ("input" in block) {
      this.#write({ type: "tool-input-available", ...callFields(open), input: inputOf(open) });
    }
    for (const { key, chunk } of open.citations.map(sourceChunk)) {
      if (this.#sources.has(key)) continue;
      this.#sources.set(key, this.steps);
      this.#write({ ...chunk, sourceId: `source-${this.#sources.size}` });
    }
  }

  #endStep(stopReason: string | null): void {
    this.#endOpenText();
    this.#open.clear();
    if (!this.#isInStep && this.#calls.length > 0) this.#endAfterCalls({});
    if (!this.#isInStep) return;
    for (const call of this.#calls) {
      const chunk = { type: "tool-input-available", ...callFields(call), input: inputOf(call) };
      if (stopReason === null || stopReason === "tool_use") this.#write(chunk);
      else {
        // The reply was cut off, so its calls take no result. This flag keeps a browser from running one.
        this.#write({ ...chunk, providerExecuted: true });
        this.#write({ type: "tool-output-error", toolCallId: call.id, errorText: "The reply was cut off." });
      }
    }
    this.#write({ type: "finish-step" });
    this.#isInStep = false;
  }

  #askApproval(id: string): void {
    this.#approvals.add(id);
    this.#write({ type: "tool-approval-request", approvalId: id, toolCallId: id });
  }

  #answer(result: ToolResult, answer: ResultOrigin): void {
    const id = result.tool_use_id;
    const chunk = this.#callIds.has(id) && outputChunk(result, answer);
    if (!chunk) return;
    if (chunk.type === "tool-output-denied" && !this.#approvals.has(id)) this.#askApproval(id);
    if (this.#approvals.has(id)) {
      const approved = chunk.type !== "tool-output-denied";
      this.#write({
        type: "tool-approval-response",
        approvalId: id,
        approved,
        reason: answer.denial || undefined,
      });
    }
    this.#write(chunk);
  }

  #restart(): void {
    this.#open.clear();
    if (!this.#isInStep) return;
    this.#calls = [];
    for (const [key, step] of this.#sources) if (step === this.steps) this.#sources.delete(key);
    this.#write({ type: "reset-step" });
  }

  /** Writes a chunk that adds a part. */
  #show(chunk: Chunk): void {
    this.#beginStep();
    this.#write(chunk);
  }

  #beginStep(): void {
    if (this.#isInStep) return;
    this.#isInStep = true;
    this.#calls = [];
    this.steps++;
    this.#write({ type: "start-step" });
  }

  /** Ends the text that was cut short. A call that was is left as it is. */
  #endOpenText(): void {
    for (const [index, { block }] of this.#open) if (!("input" in block)) this.#endBlock(index);
  }
}

function callFields({ block, id }: OpenBlock): object {
  return {
    toolCallId: id,
    toolName: "name" in block && block.name,
    ...(block.type !== "tool_use" && { providerExecuted: true }),
  };
}

function inputOf({ block, json }: OpenBlock): unknown {
  try {
    return json.trim() ? JSON.parse(json) : "input" in block && block.input;
  } catch {
    // As the store keeps it.
    return { INVALID_JSON: json };
  }
}

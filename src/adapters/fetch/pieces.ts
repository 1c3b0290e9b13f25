import { createHash } from "node:crypto";
import type { Block, Message } from "../../index.ts";

// A framework sends the history back in its own way. It merges and splits messages, drops thinking and citations,
// and adds cache markers. So histories are compared as pieces, which none of that changes.

/** One block of a user's message, or all of one reply. */
export interface Piece {
  readonly role: Message["role"];
  /** Equal for pieces that say the same. */
  readonly mark: string;
  readonly isResult: boolean;
  /** Of a reply that makes no call: its text, without white space. */
  readonly text: string;
  /** The index of the message in which it starts, and of its block there. */
  readonly message: number;
  readonly block: number;
}

export function blocksOf({ content }: Pick<Message, "content">): readonly Block[] {
  return typeof content === "string" ? [{ type: "text", text: content }] : (content ?? []);
}

export function piecesOf(messages: readonly Message[]): Piece[] {
  const pieces: Piece[] = [];
  for (let index = 0; index < messages.length; index++) {
    const { role } = messages[index]!;
    const add = (said: string, fields: Omit<Piece, "role" | "mark">): void => {
      if (said) {
        pieces.push({ ...fields, role, mark: createHash("sha1").update(role).update(said).digest("base64") });
      }
    };
    if (role !== "assistant") {
      for (const [at, block] of blocksOf(messages[index]!).entries()) {
        add(saidIn(block), { message: index, block: at, isResult: block.type === "tool_result", text: "" });
      }
      continue;
    }
    // A reply that paused is several messages.
    const first = index;
    while (messages[index + 1]?.role === "assistant") index++;
    const blocks = messages.slice(first, index + 1).flatMap(blocksOf);
    const callIds = blocks.flatMap((block) => (block.type === "tool_use" ? block.id : []));
    const text = blocks.map((block) => (block.type === "text" ? block.text : "")).join("");
    const bare = callIds.length > 0 ? "" : text.replace(/\s+/g, "");
    add(callIds.toSorted().join() || bare, { message: first, block: 0, isResult: false, text: bare });
  }
  return pieces;
}

function saidIn(block: Block): string {
  if (block.type === "text") return block.text.trim();
  if (block.type === "tool_result") {
    return (
      block.tool_use_id +
      blocksOf(block as Pick<Message, "content">)
        .map(saidIn)
        .join("")
    );
  }
  return JSON.stringify(sorted("source" in block ? block.source : block));
}

/** The value with its keys in order, and without nulls or cache markers. */
function sorted(value: unknown): unknown {
  if (typeof value !== "object" || value === null) return value;
  return Object.entries(value)
    .filter(([key, inner]) => inner !== null && key !== "cache_control")
    .toSorted(([a], [b]) => (a < b ? -1 : 1))
    .map(([key, inner]) => [key, sorted(inner)]);
}

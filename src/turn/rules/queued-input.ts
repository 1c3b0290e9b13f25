import type { NewRow } from "../../conversation/rules/draft.ts";
import { copyMessage, withFlags } from "../../conversation/rules/incoming.ts";
import type { Message } from "../../history/row.ts";

/** What the `input` column of `tidemark_turns` holds. */
export interface StoredInput {
  readonly content: unknown;
  readonly metadata?: string | undefined;
  readonly messageId?: string | undefined;
  readonly pinned?: true | undefined;
}

export function inputJson({ message, metadata, messageId, flags }: NewRow): string {
  return JSON.stringify({
    content: message.content,
    metadata,
    messageId,
    pinned: flags.pinned,
  } satisfies StoredInput);
}

export function parseInput(json: string): NewRow {
  const { content, metadata, messageId, pinned } = JSON.parse(json) as StoredInput;
  const row = copyMessage({ role: "user", content } as Message);
  return { ...(pinned ? withFlags(row, { pinned }) : row), metadata, messageId };
}

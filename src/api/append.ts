import { randomUUID } from "node:crypto";
import type { BetaMessage } from "@anthropic-ai/sdk/resources/beta/messages/messages";
import type { Message as StableMessage, MessageParam } from "@anthropic-ai/sdk/resources/messages/messages";
import { TidemarkError } from "../errors.ts";
import { acceptMessage, withFlags } from "../conversation/rules/incoming.ts";
import { blocksOf, isToolResult, type Message } from "../history/row.ts";
import { parseFlags } from "../conversation/codec.ts";
import type { Sql } from "../storage/storage.ts";
import {
  append as appendRows,
  subjectOf,
  type AppendCall,
  type Appended,
} from "../conversation/rules/append.ts";
import type { Draft } from "../conversation/rules/draft.ts";
import { assertSameCall, createKey, type Key } from "../conversation/rules/keys.ts";
import { selectRow } from "../storage/queries/transcript.ts";
import { selectKeyUses, selectTurn } from "../storage/queries/turns.ts";
import { betweenTurns } from "../turn/between-turns.ts";
import { holdsKey } from "../turn/earlier-turn.ts";
import { check, metadataJson, SCHEMAS } from "./check-options.ts";
import type { Handle } from "./handle.ts";
import type { AppendOptions } from "./options.ts";

/** Message params, or a whole reply of the SDK, whose usage is then recorded too. */
export type Appendable = Message | MessageParam | BetaMessage | StableMessage;

export async function append(
  { id, handleOptions: { codeSettings }, runtime, background }: Handle,
  given: Appendable | readonly Appendable[],
  options: AppendOptions | undefined,
): Promise<{ seq: number }> {
  if (options !== undefined) check(SCHEMAS.append, options, "append");
  const messages = acceptAll(Array.isArray(given) ? given : [given], options?.pin);
  const fingerprint = (): unknown =>
    messages.map(({ message, content, extra }) => [message.role, content, extra]);
  const call: AppendCall = {
    messages,
    metadata: metadataJson(options?.metadata),
    key: options?.key === undefined ? undefined : createKey(options.key, fingerprint()),
    expectSeq: options?.expectSeq,
    newId: randomUUID,
  };

  const { key } = call;
  const write = (draft: Draft): number => appendRows(draft, codeSettings, call);
  const writeOnce = async (draft: Draft, db: Sql): Promise<number> =>
    (await earlierAppend(db, draft, key!)) ?? write(draft);
  const seq = await betweenTurns(runtime, id, key ? writeOnce : write);
  background.consider(runtime, id, codeSettings);
  return { seq };
}

/** Returns the last seq of the append that already used the key, if one did. */
async function earlierAppend(db: Sql, draft: Draft, key: Key): Promise<number | undefined> {
  const { id } = draft;
  const { turnId, seq } = await selectKeyUses(db, id, key.digest);
  const turn = turnId === null ? undefined : await selectTurn(db, id, turnId);
  if (turn && (await holdsKey(db, draft, turn))) assertSameCall(key, turn.fingerprint);
  const row = seq === null ? undefined : await selectRow(db, id, seq);
  if (!row) return undefined;
  const { keyed } = parseFlags(row.flags);
  assertSameCall(key, keyed?.fingerprint);
  return row.seq + keyed!.count! - 1;
}

function acceptAll(given: readonly unknown[], pin: boolean | undefined): Appended[] {
  if (given.length === 0) {
    throw new TidemarkError("invalid_message", "There is no message to append. Pass at least one.");
  }
  const messages = Array.from(given, (message, index): Appended => {
    const accepted = acceptMessage(message, subjectOf(index, given.length));
    return accepted.envelope
      ? { ...accepted, requestId: (message as { _request_id?: string })._request_id }
      : accepted;
  });
  if (!pin) return messages;

  const isPinnable = ({ message }: Appended): boolean =>
    message.role === "user" && !blocksOf(message).some(isToolResult);
  if (messages.some(isPinnable)) {
    return messages.map((item) => (isPinnable(item) ? withFlags(item, { pinned: true }) : item));
  }
  throw new TidemarkError(
    "invalid_option",
    "`pin` needs a user message without tool results. Put the content in one.",
  );
}

import type { BetaMessage } from "@anthropic-ai/sdk/resources/beta/messages/messages";
import { parseMessage } from "../conversation/codec.ts";
import { parseReply } from "../conversation/rules/stored-reply.ts";
import { TidemarkError } from "../errors.ts";
import { contentOf } from "../history/row.ts";
import type { WithheldContent } from "../history/withheld.ts";
import { selectRows } from "../storage/queries/transcript.ts";
import type { MessageRecord, TurnRecord } from "../storage/records.ts";
import type { Sql } from "../storage/storage.ts";
import { assertEndedWell } from "./rules/endings.ts";

/** The SDK's reply, and where it is stored. */
export type Reply<Parsed = unknown> = BetaMessage & {
  seq: number;
  /** Null for a reply that was appended, or stored by 0.1.0. */
  turnId: string | null;
  /** What the model wrote this without. Absent if it read everything. */
  withheld?: readonly WithheldContent[];
  parsed_output?: Parsed | null;
};

/** The last reply that the turn itself got, even if a regeneration has replaced it since. */
export async function replyOfTurn(db: Sql, id: string, turn: TurnRecord): Promise<Reply | undefined> {
  const range = { after: turn.startSeq, before: (turn.lastSeq ?? 0) + 1, include: ["rewound"] as const };
  const [row] = await selectRows(db, id, {
    ...range,
    turnId: turn.id,
    role: "assistant",
    order: "desc",
    limit: 1,
  });
  return row && toReply(row);
}

/** What a turn that has ended comes to, for anyone but the call that ran it. */
export async function finalReply(db: Sql, id: string, turn: TurnRecord): Promise<Reply> {
  assertEndedWell(turn);
  const reply = await replyOfTurn(db, id, turn);
  if (reply) return reply;
  // A turn that only answered some pending calls comes to the reply that made them.
  if (turn.position === null) return lastReply(db, id, turn.startSeq + 1);
  throw new TidemarkError("nothing_to_send", "This turn was queued with `reply: false`, so it has no reply.");
}

export async function lastReply(db: Sql, id: string, before?: number): Promise<Reply> {
  const [row] = await selectRows(db, id, { role: "assistant", before, order: "desc", limit: 1 });
  if (row) return toReply(row);
  throw new TidemarkError(
    "nothing_to_send",
    "There is nothing to answer, and no earlier reply. Pass an input.",
  );
}

export function toReply(row: MessageRecord): Reply {
  const content = contentOf(parseMessage(row));
  const { envelope: stored, origin } = parseReply(row.reply);
  // A message that was appended as plain params never had an envelope.
  const envelope = stored ?? {
    id: "",
    type: "message",
    model: "",
    stop_reason: content.some((block) => block.type === "tool_use") ? "tool_use" : "end_turn",
    stop_sequence: null,
    usage: { input_tokens: 0, output_tokens: 0 },
  };
  return {
    ...envelope,
    role: "assistant",
    content,
    seq: row.seq,
    turnId: row.turnId,
    ...(origin?.withheld && { withheld: origin.withheld }),
  } as Reply;
}

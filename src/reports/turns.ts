import type { Committer } from "../conversation/committer.ts";
import { selectConversation } from "../storage/queries/conversations.ts";
import { selectTurns } from "../storage/queries/turns.ts";
import type { TurnRecord, TurnStatus } from "../storage/records.ts";
import { holdsTurn } from "../turn/rules/turn-lease.ts";

/** One call of `send`, `stream` or `enqueue`, from its input to its last reply. */
export interface Turn {
  id: string;
  /** `waiting` for an approval or a result, `stopped` by the user, or `interrupted` by a crash or a shutdown. */
  status: TurnStatus;
  /** Null if it has no input, or has not stored it yet. */
  inputSeq: number | null;
  /** The last row that it wrote; null if it wrote none. */
  lastSeq: number | null;
  /** How often it has been started: 0 while it is queued, and one more each time that it is resumed. */
  attempts: number;
  /** Why it failed. */
  error: string | null;
  createdAt: Date;
  /** Null while it is queued or runs, and while it is interrupted and can be resumed. */
  finishedAt: Date | null;
}

export interface TurnsOptions {
  /** Only this turn. */
  id?: string | undefined;
  /** Only the turns after, or before, the one with this id. */
  after?: string | undefined;
  before?: string | undefined;
  /** Default: oldest first. */
  order?: "asc" | "desc" | undefined;
  limit?: number | undefined;
}

export async function readTurns({ db }: Committer, id: string, options: TurnsOptions): Promise<Turn[]> {
  const records = await selectTurns(db, id, options);
  // A process that dies leaves its turn marked as running, and only its lease tells otherwise.
  const conversation = records.some(({ status }) => status === "running")
    ? await selectConversation(db, id)
    : undefined;
  const interruptedId = conversation && !holdsTurn(conversation, db.now()) ? conversation.turnId : undefined;
  return records.map((record) =>
    toTurn(record.id === interruptedId ? { ...record, status: "interrupted" } : record),
  );
}

function toTurn({ id, status, inputSeq, lastSeq, attempts, error, createdAt, finishedAt }: TurnRecord): Turn {
  return {
    id,
    status,
    inputSeq,
    lastSeq,
    attempts,
    error,
    createdAt: new Date(createdAt),
    finishedAt: finishedAt === null ? null : new Date(finishedAt),
  };
}

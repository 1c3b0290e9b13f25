import type { SQL } from "drizzle-orm";
import { TidemarkError } from "../errors.ts";
import { selectConversation } from "../storage/queries/conversations.ts";
import type { ConversationRecord, Ownership } from "../storage/records.ts";
import type { Sql } from "../storage/storage.ts";
import { selectQueue } from "../storage/queries/queue.ts";
import { reaches } from "./rules/ownership.ts";

/** The conversation that a handle is on, and who it must belong to. */
export interface Owner extends Ownership {
  readonly id: string;
}

/** A handle that names no owner reaches everything, and a conversation that does not exist is anyone's to create. */
export function isOwner(owner: Owner | undefined, conversation: ConversationRecord | undefined): boolean {
  return !owner || !conversation || reaches(owner, conversation);
}

export function assertOwner<T extends ConversationRecord | undefined>(
  owner: Owner | undefined,
  conversation: T,
): T {
  if (isOwner(owner, conversation)) return conversation;
  throw accountMismatch(owner!, conversation);
}

/** `found` are the conversation's owners, where those are known. */
export function accountMismatch(named: Ownership, found?: Ownership): TidemarkError {
  const isAccountRight = named.account === null || named.account === found?.account;
  const owner = isAccountRight ? "user" : !found && named.user !== null ? "account or user" : "account";
  const [problem, remedy] =
    found?.[isAccountRight ? "user" : "account"] === null
      ? [`has no ${owner}`, `Assign one with update({ ${owner} }), from a handle that names none`]
      : [
          `belongs to another ${owner}, or would`,
          "Check that ids cannot collide across owners, and move one only from a handle that names none",
        ];
  return new TidemarkError(
    "account_mismatch",
    `This conversation ${problem}, so this handle cannot reach it. ${remedy}.`,
  );
}

/** Until a conversation exists, it belongs to whoever has queued a turn for it. */
export async function assertOwnsQueue(db: Sql, owner: Owner): Promise<void> {
  const [queued] = await selectQueue(db, owner.id, 1);
  if (queued && !reaches(owner, queued)) throw accountMismatch(owner, queued);
}

/** The database as a handle with an owner gets it: no statement runs unless the conversation is its own. */
export function ownedSql(db: Sql, owner: Owner): Sql {
  const ownRow = async (): Promise<ConversationRecord | undefined> => {
    const conversation = await selectConversation(db, owner.id);
    if (!conversation) await assertOwnsQueue(db, owner);
    return assertOwner(owner, conversation);
  };
  return {
    dialect: db.dialect,
    now: () => db.now(),
    async select<T>(query: SQL): Promise<T[]> {
      // The id may be deleted and taken by someone else while the query runs, so look before and after.
      for (let before = await ownRow(); ;) {
        const rows = await db.select<T>(query);
        const after = await ownRow();
        if (after?.createdAt === before?.createdAt) return rows;
        before = after;
      }
    },
    async execute(statements, options) {
      await ownRow();
      return db.execute(statements, options);
    },
  };
}

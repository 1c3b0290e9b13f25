import type { SQL } from "drizzle-orm";
import { TidemarkError } from "../errors.ts";
import { selectConversation } from "../storage/queries/conversations.ts";
import type { ConversationRecord } from "../storage/records.ts";
import type { Sql } from "../storage/storage.ts";
import { selectQueue } from "../storage/queries/queue.ts";

/** The conversation that a handle is on, and the account that it must belong to. */
export interface Owner {
  readonly id: string;
  readonly account: string;
}

/** A handle that names no owner reaches everything, and a conversation that does not exist is anyone's to create. */
export function isOwner(owner: Owner | undefined, conversation: ConversationRecord | undefined): boolean {
  return !owner || !conversation || conversation.account === owner.account;
}

export function assertOwner<T extends ConversationRecord | undefined>(
  owner: Owner | undefined,
  conversation: T,
): T {
  if (isOwner(owner, conversation)) return conversation;
  throw accountMismatch(conversation!.account !== null);
}

export function accountMismatch(hasAccount = true): TidemarkError {
  const [problem, remedy] = hasAccount
    ? [
        "belongs to another account, or would",
        "Check that ids cannot collide across accounts, and move one only from a handle that names none",
      ]
    : ["has no account", "Assign one with update({ account }), from a handle that names none"];
  return new TidemarkError(
    "account_mismatch",
    `This conversation ${problem}, so this handle cannot reach it. ${remedy}.`,
  );
}

/** Until a conversation exists, it belongs to whoever has queued a turn for it. */
export async function assertOwnsQueue(db: Sql, owner: Owner): Promise<void> {
  const [queued] = await selectQueue(db, owner.id, 1);
  if (queued && queued.account !== owner.account) throw accountMismatch(queued.account !== null);
}

/** The database as a handle with an account gets it: no statement runs unless the conversation is its own. */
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

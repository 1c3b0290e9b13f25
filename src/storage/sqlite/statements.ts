import { and, eq, getTableColumns, gte, sql, type SQL, type Table } from "drizzle-orm";
import type { BetterSQLite3Database } from "drizzle-orm/better-sqlite3";
import { archive, conversations, messages, settings, settingsUses, usage } from "./schema.ts";

export type Statements = ReturnType<typeof prepareStatements>;

/** What an ordinary append changes. SQLite rewrites the entries of any index whose column is merely set. */
const GROWING = ["version", "lastSeq", "contextTokens", "contextBytes", "updatedAt", "state"] as const;

/** The statements that every turn runs, compiled once. */
// oxlint-disable-next-line typescript/explicit-module-boundary-types -- Drizzle infers each statement's type.
export function prepareStatements(orm: BetterSQLite3Database) {
  const { id, seq, before } = placeholders(["id", "seq", "before"]);
  const updateHead = (columns: readonly string[]) =>
    orm
      .update(conversations)
      .set(placeholders(columns))
      .where(and(eq(conversations.id, id), eq(conversations.version, before)))
      .prepare();

  return {
    version: orm
      .select({ version: conversations.version })
      .from(conversations)
      .where(eq(conversations.id, id))
      .prepare(),
    head: orm.select().from(conversations).where(eq(conversations.id, id)).prepare(),
    rowsFrom: orm
      .select({
        seq: messages.seq,
        role: messages.role,
        content: messages.content,
        extra: messages.extra,
        marks: messages.marks,
      })
      .from(messages)
      .where(and(eq(messages.conversationId, id), gte(messages.seq, seq)))
      .orderBy(messages.seq)
      .prepare(),
    insertHead: orm.insert(conversations).values(everyColumn(conversations)).onConflictDoNothing().prepare(),
    growHead: updateHead(GROWING),
    updateHead: updateHead(Object.keys(getTableColumns(conversations)).filter((column) => column !== "id")),
    insertMessage: orm.insert(messages).values(everyColumn(messages)).prepare(),
    insertArchived: orm.insert(archive).values(everyColumn(archive)).prepare(),
    insertUsage: orm
      .insert(usage)
      .values({ ...everyColumn(usage), id: sql`null` })
      .prepare(),
    insertSettings: orm.insert(settings).values(everyColumn(settings)).onConflictDoNothing().prepare(),
    insertSettingsUse: orm
      .insert(settingsUses)
      .values(everyColumn(settingsUses))
      .onConflictDoNothing()
      .prepare(),
  };
}

function everyColumn<T extends Table>(table: T): Record<keyof T["_"]["columns"] & string, SQL> {
  return placeholders(Object.keys(getTableColumns(table)));
}

function placeholders<Name extends string>(names: readonly Name[]): Record<Name, SQL> {
  return Object.fromEntries(names.map((name) => [name, sql`${sql.placeholder(name)}`])) as Record<Name, SQL>;
}

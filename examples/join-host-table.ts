// Tidemark on the application's own Drizzle connection, with a join across both sets of tables.
import type Database from "better-sqlite3";
import { desc, eq } from "drizzle-orm";
import { drizzle } from "drizzle-orm/better-sqlite3";
import { openStore } from "tidemark";
import { conversations } from "tidemark/schema/sqlite";
import { tickets } from "./host-schema.ts";

export async function openHelpdesk(connection: Database.Database) {
  const db = drizzle(connection);
  const store = await openStore({ database: db.$client });

  const longestTickets = () =>
    db
      .select({ subject: tickets.subject, tokens: conversations.contextTokens })
      .from(tickets)
      .innerJoin(conversations, eq(conversations.id, tickets.id))
      .orderBy(desc(conversations.contextTokens))
      .all();

  return { store, longestTickets };
}

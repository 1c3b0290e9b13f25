import Database from "better-sqlite3";
import { eq } from "drizzle-orm";
import { pgTable, text } from "drizzle-orm/pg-core";
import { drizzle } from "drizzle-orm/pglite";
import { openStore } from "tidemark";
import { messages } from "tidemark/schema/postgres";
import { expect, test } from "vitest";
import { openHelpdesk } from "../../examples/join-host-table.ts";
import { createPglite } from "../support/database.ts";
import { filler, user } from "../support/messages.ts";

const TICKETS =
  "create table tickets (id text primary key, subject text); insert into tickets values ('a', 'Short'), ('b', 'Long')";

test("a host table joins ours on SQLite", async () => {
  const { store, longestTickets } = await openHelpdesk(new Database(":memory:").exec(TICKETS));
  await store.conversation("a").append(user("hi"));
  await store.conversation("b").append(user(filler(100)));
  expect(longestTickets().map(({ subject }) => subject)).toEqual(["Long", "Short"]);
});

test("and on PostgreSQL", async () => {
  const db = drizzle({ client: (await createPglite()).source });
  await db.$client.exec(TICKETS);
  await (await openStore({ database: db.$client })).conversation("b").append(user("hi"));
  const tickets = pgTable("tickets", { id: text("id"), subject: text("subject") });
  const rows = await db
    .select({ subject: tickets.subject, content: messages.content, at: messages.createdAt })
    .from(tickets)
    .innerJoin(messages, eq(messages.conversationId, tickets.id));
  expect(rows).toEqual([{ subject: "Long", content: '"hi"', at: expect.any(Date) }]);
});

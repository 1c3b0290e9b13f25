import { sqliteTable, text } from "drizzle-orm/sqlite-core";

// Declared so that `drizzle-kit push` keeps them. Its `tablesFilter` hides our tables.
export { status, transcript, usageByDay } from "tidemark/schema/sqlite";

/** A table of the application's own. Each ticket's id is also the id of its conversation. */
export const tickets = sqliteTable("tickets", {
  id: text("id").primaryKey(),
  subject: text("subject").notNull(),
});

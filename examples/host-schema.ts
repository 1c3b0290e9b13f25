import { sqliteTable, text } from "drizzle-orm/sqlite-core";

/** A table of the application's own. Each ticket's id is also the id of its conversation. */
export const tickets = sqliteTable("tickets", {
  id: text("id").primaryKey(),
  subject: text("subject").notNull(),
});

// The least that a store could do: one table and prepared statements, with no bookkeeping and no cache.
import { randomUUID } from "node:crypto";
import Database from "better-sqlite3";

const SCHEMA = `
  CREATE TABLE IF NOT EXISTS messages (
    id INTEGER PRIMARY KEY, conversation_id TEXT NOT NULL, role TEXT NOT NULL,
    content TEXT NOT NULL, created_at INTEGER NOT NULL);
  CREATE INDEX IF NOT EXISTS messages_by_conversation ON messages (conversation_id, id);`;

export function openSqliteFloor(file, durability) {
  const db = new Database(file);
  db.pragma("busy_timeout = 5000");
  db.pragma("journal_mode = WAL");
  db.pragma(`synchronous = ${durability}`);
  db.exec(SCHEMA);
  const insert = db.prepare(
    "INSERT INTO messages (conversation_id, role, content, created_at) VALUES (?, ?, ?, ?)",
  );
  const select = db.prepare("SELECT role, content FROM messages WHERE conversation_id = ? ORDER BY id").raw();
  const append = (id, { role, content }) => insert.run(id, role, JSON.stringify(content), Date.now());
  return {
    create: db.transaction((messages) => {
      const id = randomUUID();
      for (const message of messages) append(id, message);
      return id;
    }),
    append,
    load: (id) => select.all(id).map(([role, content]) => ({ role, content: JSON.parse(content) })),
    close: () => db.close(),
  };
}

// The least that a store could do: one table, named statements and one round trip for each call.
import { randomUUID } from "node:crypto";

const SCHEMA = `
  CREATE TABLE IF NOT EXISTS messages (
    id bigint GENERATED ALWAYS AS IDENTITY, conversation_id text NOT NULL, role text NOT NULL,
    content text NOT NULL, created_at timestamptz NOT NULL DEFAULT now(), PRIMARY KEY (conversation_id, id))`;
const INSERT = "INSERT INTO messages (conversation_id, role, content) VALUES ($1, $2, $3)";
const INSERT_MANY = `
  INSERT INTO messages (conversation_id, role, content) SELECT $1, * FROM unnest($2::text[], $3::text[])`;
const SELECT = "SELECT role, content FROM messages WHERE conversation_id = $1 ORDER BY id";

/** Its durability is the server's. */
export async function openPostgresFloor(connectionString) {
  const { default: pg } = await import("pg");
  const pool = new pg.Pool({ connectionString });
  await pool.query(SCHEMA);
  return {
    async create(messages) {
      const id = randomUUID();
      const roles = messages.map(({ role }) => role);
      await pool.query(INSERT_MANY, [id, roles, messages.map(({ content }) => JSON.stringify(content))]);
      return id;
    },
    append: (id, { role, content }) =>
      pool.query({ name: "append", text: INSERT, values: [id, role, JSON.stringify(content)] }),
    async load(id) {
      const { rows } = await pool.query({ name: "load", text: SELECT, values: [id] });
      return rows.map(({ role, content }) => ({ role, content: JSON.parse(content) }));
    },
    close: () => pool.end(),
  };
}

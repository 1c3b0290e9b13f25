import { defineConfig } from "drizzle-kit";

// drizzle-kit takes one dialect at a time; `npm run schema` runs it for each.
const dialect = process.env.TIDEMARK_DIALECT ?? "sqlite";

export default defineConfig({
  dialect: dialect === "postgres" ? "postgresql" : "sqlite",
  schema: `./src/storage/${dialect}/schema.ts`,
  out: `./drizzle/${dialect}`,
});

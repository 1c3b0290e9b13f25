// Runs drizzle-kit for each dialect, then embeds its SQL in a module, so that a bundled app needs no files.
// With --check, it fails if that changed anything.
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";

const DIALECTS = ["sqlite", "postgres"];

function embed(dialect: string): string {
  const files = readdirSync(`drizzle/${dialect}`).filter((file) => file.endsWith(".sql"));
  const migrations = files.toSorted().map((file) => ({
    name: file.replace(/\.sql$/, ""),
    statements: readFileSync(`drizzle/${dialect}/${file}`, "utf8")
      // drizzle-kit names the default schema, but our tables go wherever the host's search_path says.
      .replaceAll('"public".', "")
      .split("--> statement-breakpoint")
      .map((statement) => statement.trim())
      // The host's `drizzle-kit push` stops at any SQLite view that is not on one line.
      .map((statement) => (statement.startsWith("CREATE VIEW") ? statement.replace(/\s+/g, " ") : statement)),
  }));
  return [
    `// Generated from drizzle/${dialect} by \`npm run schema\`. Do not edit.`,
    `import type { Migration } from "../migrations.ts";`,
    "",
    `export const MIGRATIONS: readonly Migration[] = ${JSON.stringify(migrations, null, 2)};`,
    "",
  ].join("\n");
}

for (const dialect of DIALECTS) {
  const output = execFileSync("npx", ["drizzle-kit", "generate", "--name", process.env.NAME ?? "schema"], {
    env: { ...process.env, TIDEMARK_DIALECT: dialect },
    stdio: ["inherit", "pipe", "inherit"],
    encoding: "utf8",
  });
  // drizzle-kit exits with 0 after some failures.
  if (!/No schema changes|migration file/.test(output)) throw new Error(`drizzle-kit failed:\n${output}`);

  const module = `src/storage/${dialect}/migrations.generated.ts`;
  if (!process.argv.includes("--check")) writeFileSync(module, embed(dialect));
  else if (readFileSync(module, "utf8") !== embed(dialect)) {
    throw new Error(`The ${dialect} migrations do not match the schema. Run \`npm run schema\` and commit.`);
  }
  console.log(`${dialect}: migrations match the schema`);
}

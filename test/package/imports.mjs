// Fails if importing the library loads any of the command line, the inspector or a PostgreSQL driver.
import { register } from "node:module";

const hooks = `export function resolve(specifier, context, next) {
  if (/^(pg|commander|hono|@hono)\\b|\\/(cli|inspector)\\//.test(specifier)) throw new Error("It loads " + specifier);
  return next(specifier, context);
}`;
register(`data:text/javascript,${encodeURIComponent(hooks)}`);
await import("tidemark");
await import("tidemark/schema/sqlite");
await import("tidemark/schema/postgres");
await import("tidemark/ai-sdk");

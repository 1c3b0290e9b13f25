import { existsSync } from "node:fs";
import { pathToFileURL } from "node:url";
import type { StoreOptions } from "../index.ts";
import { describeFailure, UsageError } from "./failure.ts";

export type Config = Partial<StoreOptions>;

/** Imports a module of store options. `openStore` checks what they hold. */
export async function loadConfig(path: string): Promise<Config> {
  const subject = `The config module ${JSON.stringify(path)}`;
  if (!existsSync(path)) throw new UsageError(`${subject} does not exist.`);
  const module = (await import(pathToFileURL(path).href).catch((cause: unknown) => {
    throw new UsageError(`${subject} failed to load: ${describeFailure(cause)}`, { cause });
  })) as { default?: unknown };

  if (typeof module.default === "object" && module.default !== null) return module.default;
  throw new UsageError(`${subject} has no options. Write \`export default { ... }\`.`);
}

import { createRequire } from "node:module";
import { Command } from "commander";
import { addChat } from "./commands/chat.ts";
import { addCompact, addUndo } from "./commands/compact.ts";
import { addExplain } from "./commands/explain.ts";
import { addExport } from "./commands/export.ts";
import { addImport } from "./commands/import.ts";
import { addList } from "./commands/list.ts";
import { addDelete, addPrune, addVacuum, addErase } from "./commands/remove.ts";
import { addCheck, addSchema } from "./commands/schema.ts";
import { addSearch } from "./commands/search.ts";
import { addShow } from "./commands/show.ts";
import { addStatus } from "./commands/status.ts";
import { addSweep } from "./commands/sweep.ts";
import { addUi } from "./commands/ui.ts";
import { addUsage } from "./commands/usage.ts";
import { hidePasswords } from "./failure.ts";
import { safeText } from "./terminal/safe-text.ts";
import { addWork } from "./commands/work.ts";

const COMMANDS = {
  "Read:": [addStatus, addList, addShow, addExplain, addSearch, addUsage, addUi],
  "Talk and compact:": [addChat, addCompact, addUndo, addSweep, addWork],
  "Move:": [addImport, addExport],
  "Maintain:": [addPrune, addDelete, addErase, addVacuum, addSchema, addCheck],
};

export function createProgram(): Command {
  const { version } = createRequire(import.meta.url)("../../package.json") as { version: string };
  const program = new Command("tidemark")
    .description("Inspect, compact, move and maintain stored Claude conversations.")
    .version(version)
    .option("-d, --database <path|url>", "a SQLite file or a postgres:// URL (default: $TIDEMARK_DATABASE)")
    .option("-c, --config <module>", "a module whose default export is store options")
    .option("--json", "print one JSON value a line")
    .configureHelp({ showGlobalOptions: true })
    .configureOutput({ outputError: (text, write) => write(safeText(hidePasswords(text))) })
    .exitOverride();

  for (const [heading, commands] of Object.entries(COMMANDS)) {
    program.commandsGroup(heading);
    for (const addTo of commands) addTo(program);
  }
  return program.helpCommand(true);
}

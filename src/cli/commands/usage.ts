import { InvalidArgumentError, type Command } from "commander";
import type { UsageOptions, UsageRow } from "../../index.ts";
import { metadataOption, moment } from "../arguments.ts";
import { UsageError } from "../failure.ts";
import { action, type Invocation } from "../invocation.ts";
import { note, print, printJson } from "../terminal/output.ts";
import { table, type Columns } from "../terminal/table.ts";

type Group = NonNullable<UsageOptions["by"]>[number];

const DEFAULT_GROUPS: readonly Group[] = ["day", "account", "model", "kind"];
const GROUPS: readonly Group[] = [...DEFAULT_GROUPS, "user"];

const SUMS: Columns<UsageRow> = {
  calls: (row) => row.calls,
  input: (row) => row.inputTokens,
  output: (row) => row.outputTokens,
  "cache read": (row) => row.cacheReadTokens,
  "cache write": (row) => row.cacheWriteTokens,
};

export function addUsage(program: Command): void {
  program
    .command("usage")
    .description("sum the calls and tokens that were billed")
    .argument("[id]", "one conversation, instead of all")
    .option("--by <groups>", `any of ${GROUPS.join(",")}, or "total" (default: all but user)`, parseGroups)
    .option("--from <when>", "a date in UTC, or an age such as 7d", moment)
    .option("--to <when>", "the same; not included", moment)
    .option("--account <name>", "only this account's")
    .option("--user <name>", "only this user's")
    .addOption(metadataOption())
    .action(action(usage));
}

async function usage(run: Invocation, id: string | undefined, options: UsageOptions): Promise<void> {
  if (id === undefined) {
    return printRows(run, await (await run.open()).usage(options), options.by ?? DEFAULT_GROUPS);
  }
  if (Object.keys(options).length > 0) {
    throw new UsageError("One conversation's usage cannot be grouped or filtered. Leave out the id.");
  }

  const { turns, compactions } = await (await run.openExisting(id)).usage();
  const rows: UsageRow[] = [
    { kind: "turn", ...turns },
    { kind: "compaction", ...compactions },
  ];
  await printRows(run, rows, ["kind"]);
}

async function printRows(run: Invocation, rows: UsageRow[], by: readonly Group[]): Promise<void> {
  const groups = Object.fromEntries(by.map((group) => [group, (row: UsageRow) => row[group]]));
  if (run.json) for (const row of rows) await printJson(row);
  else if (rows.length > 0) await print(table(rows, { ...groups, ...SUMS }));
  else note("No usage.");
}

function parseGroups(text: string): Group[] {
  const groups = text === "total" ? [] : (text.split(",").map((name) => name.trim()) as Group[]);
  if (groups.every((group) => GROUPS.includes(group))) return groups;
  throw new InvalidArgumentError(`Give any of ${GROUPS.join(",")}, or "total".`);
}

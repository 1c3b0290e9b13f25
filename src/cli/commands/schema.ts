import { Option, type Command } from "commander";
import type { DatabaseSource } from "../../index.ts";
import { wholeNumber } from "../arguments.ts";
import { EXIT, isTidemarkError, UsageError } from "../failure.ts";
import { interruption } from "../interruption.ts";
import { action, type Invocation } from "../invocation.ts";
import { showProgress } from "../terminal/progress.ts";
import { table } from "../terminal/table.ts";
import { count } from "../terminal/words.ts";

type Dialect = "sqlite" | "postgres";

interface Options {
  check?: boolean;
  print?: Dialect | true;
  fromVersion?: number;
}

export function addSchema(program: Command): void {
  program
    .command("schema")
    .description("create or upgrade the tables")
    .option("--check", "only say whether they are current")
    .addOption(
      new Option("--print [dialect]", "only print the SQL, by default in the dialect of --database")
        .choices(["sqlite", "postgres"])
        .conflicts("check"),
    )
    .option("--from-version <n>", "with --print, only the upgrade from this version", wholeNumber)
    .action(action(schema));
}

export function addCheck(program: Command): void {
  program
    .command("check")
    .description("read everything, and name each stored invariant that does not hold")
    .action(action(checkInvariants));
}

async function schema(run: Invocation, { check, print, fromVersion }: Options): Promise<void> {
  if (print) return printSql(run, print === true ? dialectOf(run.database) : print, fromVersion);
  if (fromVersion !== undefined) throw new UsageError("--from-version needs --print.");
  try {
    await run.open({ schema: check ? "verify" : "migrate" });
  } catch (error) {
    if (!check || !isTidemarkError(error) || !["schema_outdated", "schema_too_new"].includes(error.code)) {
      throw error;
    }
    process.exitCode = EXIT.problems;
    return run.report({ current: false, ...error.details }, error.message);
  }
  await run.report({ current: true }, "The tables are current.");
}

async function printSql(run: Invocation, dialect: Dialect, fromVersion: number | undefined): Promise<void> {
  const { schemaSql } = await import("../../index.ts");
  const sql = schemaSql(dialect, fromVersion);
  await run.report({ dialect, sql }, sql.trimEnd());
}

function dialectOf(database: DatabaseSource | undefined): Dialect {
  if (!database || typeof database !== "string") {
    throw new UsageError("Name the dialect: --print sqlite, or --print postgres.");
  }
  return /^postgres(ql)?:\/\//i.test(database) ? "postgres" : "sqlite";
}

async function checkInvariants(run: Invocation): Promise<void> {
  const store = await run.open();
  const report = await store.check({
    signal: interruption,
    onProgress: ({ conversations }) => showProgress(`Checked ${count(conversations, "conversation")}`),
  });
  const { conversations, problems } = report;
  const verdict = `Checked ${count(conversations, "conversation")}: ${count(problems.length, "problem")}.`;
  if (problems.length === 0) return run.report(report, verdict);

  process.exitCode = EXIT.problems;
  const list = table(problems, {
    conversation: (problem) => problem.conversationId,
    problem: (problem) => problem.message,
  });
  await run.report(report, `${list}\n\n${verdict}`);
}

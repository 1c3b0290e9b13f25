import type { Command } from "commander";
import type { MetadataFilter, PruneReport, OwnerFilter } from "../../index.ts";
import { duration, metadataOption } from "../arguments.ts";
import { noSuchConversation, UsageError } from "../failure.ts";
import { interruption } from "../interruption.ts";
import { action, type Invocation } from "../invocation.ts";
import { showProgress } from "../terminal/progress.ts";
import { count } from "../terminal/words.ts";

interface PruneFlags extends OwnerFilter {
  idle?: number;
  archived?: number;
  metadata?: MetadataFilter;
  dryRun?: boolean;
}

export function addPrune(program: Command): void {
  program
    .command("prune")
    .description("delete idle conversations, old archived messages, or both")
    .option("--idle <duration>", "conversations with no new message for this long, such as 90d", duration)
    .option("--archived <duration>", "archived messages written this long ago; undo needs them", duration)
    .option("--account <name>", "only this account's")
    .option("--user <name>", "only this user's")
    .addOption(metadataOption())
    .option("--dry-run", "count what would be deleted")
    .action(action(prune));
}

export function addDelete(program: Command): void {
  program
    .command("delete")
    .description("delete a conversation, keeping only its usage rows")
    .argument("<id>")
    .option("--dry-run", "say what would be deleted")
    .action(action(deleteConversation));
}

export function addErase(program: Command): void {
  program
    .command("erase")
    .description("delete all that an account or a user has; usage rows stay, without their user")
    .option("--account <name>", "this account's")
    .option("--user <name>", "this user's")
    .action(action(erase));
}

export function addVacuum(program: Command): void {
  program
    .command("vacuum")
    .description("give back the space of what was deleted; on SQLite, erase its text for good")
    .action(action(vacuum));
}

async function prune(
  run: Invocation,
  { idle, archived, dryRun = false, ...filter }: PruneFlags,
): Promise<void> {
  if (idle === undefined && archived === undefined) {
    throw new UsageError("Give --idle, --archived or both: nothing is deleted by default.");
  }
  const store = await run.open();
  const report = await store.prune({
    idleMs: idle,
    archivedMs: archived,
    ...filter,
    dryRun,
    signal: interruption,
    onProgress: (soFar) => showProgress(tally(soFar, dryRun)),
  });
  await run.report(
    { ...report, dryRun },
    tally(report, dryRun) + (report.stopped === "done" ? "" : " Interrupted."),
  );
}

async function erase(run: Invocation, owner: OwnerFilter): Promise<void> {
  if ((owner.account ?? owner.user) === undefined) throw new UsageError("Give --account, --user or both.");
  const store = await run.open();
  const report = await store.erase({
    ...owner,
    signal: interruption,
    onProgress: (soFar) => showProgress(tally(soFar, false)),
  });
  await run.report(
    report,
    tally(report, false) + (report.stopped === "done" ? "" : " Interrupted: run it again."),
  );
}

async function deleteConversation(run: Invocation, id: string, { dryRun = false }): Promise<void> {
  // Deleting reads no messages, so it works on a conversation that is too damaged to open.
  const chat = (await run.open()).conversation(id);
  const existed = dryRun ? (await chat.status()).exists : await chat.delete();
  if (!existed) throw noSuchConversation(id);
  await run.report({ id, dryRun }, `${verb(dryRun)} ${JSON.stringify(id)}.`);
}

async function vacuum(run: Invocation): Promise<void> {
  const store = await run.open();
  showProgress("Vacuuming");
  await store.vacuum();
  await run.report({ vacuumed: true }, "Vacuumed.");
}

function tally({ conversations, messages }: PruneReport, dryRun: boolean): string {
  return `${verb(dryRun)} ${count(conversations, "conversation")} and ${count(messages, "message")}.`;
}

function verb(dryRun: boolean): string {
  return dryRun ? "Would delete" : "Deleted";
}

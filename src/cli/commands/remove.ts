import type { Command } from "commander";
import type { MetadataFilter, PruneReport } from "../../index.ts";
import { duration, metadataOption } from "../arguments.ts";
import { noSuchConversation, UsageError } from "../failure.ts";
import { interruption } from "../interruption.ts";
import { action, type Invocation } from "../invocation.ts";
import { showProgress } from "../terminal/progress.ts";
import { count } from "../terminal/words.ts";

interface PruneFlags {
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

export function addVacuum(program: Command): void {
  program
    .command("vacuum")
    .description("give back the space of what was deleted; on SQLite, erase its text for good")
    .action(action(vacuum));
}

async function prune(
  run: Invocation,
  { idle, archived, metadata, dryRun = false }: PruneFlags,
): Promise<void> {
  if (idle === undefined && archived === undefined) {
    throw new UsageError("Give --idle, --archived or both: nothing is deleted by default.");
  }
  const describe = ({ conversations, messages }: PruneReport): string =>
    `${verb(dryRun)} ${count(conversations, "conversation")} and ${count(messages, "message")}.`;

  const store = await run.open();
  const report = await store.prune({
    idleMs: idle,
    archivedMs: archived,
    metadata,
    dryRun,
    signal: interruption,
    onProgress: (soFar) => showProgress(describe(soFar)),
  });
  await run.report(
    { ...report, dryRun },
    describe(report) + (report.stopped === "done" ? "" : " Interrupted."),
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

function verb(dryRun: boolean): string {
  return dryRun ? "Would delete" : "Deleted";
}

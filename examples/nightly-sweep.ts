// A worker that compacts idle conversations every night. It needs no model, system prompt or tools: each
// conversation is summarized under its own stored settings. To shut it down cleanly:
//
//   const shutdown = new AbortController();
//   process.once("SIGTERM", () => shutdown.abort());
//   await sweepNightly({ client, database, signal: shutdown.signal });
import { once } from "node:events";
import { openStore, type Client, type DatabaseSource } from "tidemark";

const HOUR = 60 * 60 * 1000;

interface Options {
  client: Client;
  database: DatabaseSource;
  signal: AbortSignal;
  cron?: string;
  log?: (line: string) => void;
}

/** Resolves once `signal` has aborted and the summaries in flight are stored. */
export async function sweepNightly({
  client,
  database,
  signal,
  cron = "0 3 * * *",
  log = console.log,
}: Options) {
  const store = await openStore({ client, database });
  store.on("sweep", ({ applied, failed, stopped }) =>
    log(`${applied} compacted, ${failed} failed: ${stopped}`),
  );
  store.on("error", ({ error }) => log(`The sweep failed: ${String(error)}`));

  store.schedule(cron, { timezone: "UTC", idleMs: HOUR, minTokens: 50_000, maxInputTokens: 20_000_000 });

  if (!signal.aborted) await once(signal, "abort");
  await store.close({ timeoutMs: 25_000 }); // less than your platform allows between SIGTERM and SIGKILL
}

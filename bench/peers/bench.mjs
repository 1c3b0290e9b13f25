// Tidemark, the floor and the peers in one interleaved run. See README.md.
import { sqlite } from "../harness/databases.mjs";
import { format, printPreamble, printTable, ratioCells } from "../harness/report.mjs";
import { compare } from "../harness/rounds.mjs";
import { scratchFolder } from "../harness/scratch.mjs";
import { choose, scaled } from "../harness/settings.mjs";
import { startWorker } from "../harness/workers.mjs";
import { OPERATIONS, SIZES } from "../workloads/operations.mjs";
import { CONTENDERS, isCached, isPeer } from "./contenders.mjs";
import { QUIET_ENV } from "./quiet-env.mjs";

const SAMPLES = { 20: 20, 200: 15, 2000: 7 };
const COLD_SAMPLES = { 20: 10, 200: 5, 2000: 3 };
const DISK_TURNS = 200;
// These hold at "normal". At "full", syncs are most of a write for every store.
const TARGETS = {
  append: () => ({ atLeast: 2 }),
  "cold load": () => ({ atLeast: 2 }),
  turn: (size) => ({ atLeast: { 20: 2, 200: 8, 2000: 50 }[size] }),
};
const DEFAULT_OF = { normal: "pi-durable, Mastra and LangGraph", full: "Tidemark and VoltAgent" };

const names = choose(Object.keys(CONTENDERS));
const workers = {};

const onNewDatabase = (name, job, input) =>
  sqlite.withDatabase(({ location }) => workers[name].call(job, { location, ...input }));

async function start(name) {
  workers[name] = await startWorker(new URL("worker.mjs", import.meta.url), {
    cwd: scratchFolder(),
    env: { ...QUIET_ENV, HOME: scratchFolder() },
    execArgv: ["--import", import.meta.resolve("./own-packages.mjs")],
  });
  await workers[name].call("load", { name });
  await onNewDatabase(name, "warmUp", { durationMs: scaled(3000) });
}

async function timeAll({ durability, operation, size }) {
  // With fewer than three, one checkpoint or garbage collection would be the median.
  const samples = Math.max(3, scaled((operation === "cold load" ? COLD_SAMPLES : SAMPLES)[size]));
  const contender = (name) => () => onNewDatabase(name, "time", { durability, operation, size, samples });
  const results = await compare(Object.fromEntries(names.map((name) => [name, contender(name)])));
  return Object.fromEntries(names.map((name) => [name, results[name].median]));
}

function leadCells(times, target) {
  const ranked = names.filter(isPeer).toSorted((a, b) => times[a] - times[b]);
  const uncached = ranked.find((name) => !isCached(name));
  if (ranked.length === 0 || !times.tidemark) return {};
  return {
    "Fastest peer": ranked[0],
    ...ratioCells(times[ranked[0]] / times.tidemark, target),
    "Against the fastest with no cache": uncached && `${format(times[uncached] / times.tidemark)}x`,
  };
}

async function printTimes(durability) {
  const rows = [];
  for (const operation of Object.keys(OPERATIONS)) {
    for (const size of SIZES) {
      const times = await timeAll({ durability, operation, size });
      const target = durability === "normal" ? TARGETS[operation]?.(size) : undefined;
      rows.push({ Work: operation, Messages: size, ...times, ...leadCells(times, target) });
    }
  }
  printTable(
    `Every store at durability "${durability}"`,
    rows,
    `This is the default of ${DEFAULT_OF[durability]}. Below a ratio of 1x, the peer is faster.`,
  );
}

async function printSpace() {
  const rows = [];
  for (const name of names) {
    const { payload, bytes } = await sqlite.withDatabase(async ({ location, bytesOnDisk }) => ({
      payload: await workers[name].call("converse", { location, turns: DISK_TURNS }),
      bytes: await bytesOnDisk(),
    }));
    rows.push({
      Store: name,
      "File, MB": bytes / 1e6,
      "Against the payload": `${format(bytes / payload)}x`,
      "Peak RSS over the run, MB": await workers[name].call("peakRssMB"),
    });
  }
  printTable(`Disk after ${DISK_TURNS} turns, empty tables included`, rows);
}

printPreamble("Tidemark and its peers");
for (const name of names) await start(name);
await printTimes("normal");
await printTimes("full");
await printSpace();
await Promise.all(Object.values(workers).map((worker) => worker.stop()));

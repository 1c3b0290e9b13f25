// CPU for each streamed delta, with a follower in another process. See README.md.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { closing } from "../harness/closing.mjs";
import { dialects, postgres } from "../harness/databases.mjs";
import { printPreamble, printTable, ratioCells } from "../harness/report.mjs";
import { interleave } from "../harness/rounds.mjs";
import { scratchFolder } from "../harness/scratch.mjs";
import { choose, quick, rounds } from "../harness/settings.mjs";
import { median, sum } from "../harness/statistics.mjs";
import { withWorker } from "../harness/workers.mjs";
import { MODEL_PACE, sendingTimes, startPacedApi } from "../workloads/paced-api.mjs";
import { QUIET_ENV } from "./quiet-env.mjs";
import { withPostgres, withRedis, withSqlite } from "./streams/servers.mjs";

const REPLY = { deltas: quick ? 100 : 250, perSecond: MODEL_PACE };
const STREAMS_AT_ONCE = [30, 1];
const ROUNDS = Math.ceil(rounds / 2);
const RAMP_MS = 200;
const PEER = "ai-sdk";
const CONTENDERS = {
  sqlite: { title: "Tidemark on SQLite", module: "./tidemark.mjs", withServer: withSqlite },
  ...(dialects.includes(postgres) && {
    postgres: { title: "Tidemark on PostgreSQL", module: "./tidemark.mjs", withServer: withPostgres },
  }),
  [PEER]: { title: "AI SDK with resumable-stream", module: "./ai-sdk.mjs", withServer: withRedis },
};
const WORKER_OPTIONS = {
  cwd: scratchFolder(),
  env: { ...QUIET_ENV, HOME: scratchFolder() },
  execArgv: ["--import", import.meta.resolve("./own-packages.mjs")],
};

const withOpen = (input, work) =>
  withWorker(
    new URL("streams/worker.mjs", import.meta.url),
    async (worker) => {
      await worker.call("open", input);
      await work(worker);
      await worker.call("close");
    },
    WORKER_OPTIONS,
  );

/** Calls `work` with the `{ server, runner, follower }` of each contender by name, all running. */
function withContenders([name, ...rest], baseURL, work, started = {}) {
  if (!name) return work(started);
  const { module, withServer } = CONTENDERS[name];
  return withServer((server) => {
    const input = { module, location: server.location, baseURL };
    return withOpen(input, (runner) =>
      withOpen(input, (follower) =>
        withContenders(rest, baseURL, work, { ...started, [name]: { server, runner, follower } }),
      ),
    );
  });
}

async function measure({ server, runner, follower }, { name, streams, warmingUp }) {
  const ids = Array.from({ length: streams }, () => randomUUID());
  const readCpu = () =>
    Promise.all([runner.call("cpuMicros"), follower.call("cpuMicros"), server.cpuMicros()]);
  const before = await readCpu();
  await runner.call("begin", { role: "run", ids, rampMs: RAMP_MS });
  await follower.call("begin", { role: "follow", ids, rampMs: RAMP_MS });
  await Promise.all([runner.call("end"), follower.call("end")]);
  const cpu = (await readCpu()).map((micros, n) => (micros - before[n]) / (streams * REPLY.deltas));

  const [ran, followed] = await Promise.all([runner.call("read"), follower.call("read")]);
  for (const [n, { text, lags }] of followed.entries()) {
    const sent = sendingTimes(text);
    assert.equal(sent.length, REPLY.deltas);
    assert.equal(text, ran[n].text);
    // Cold code may fall behind, and that round is thrown away.
    assert.ok(warmingUp || sent[0] + lags[0] < sent.at(-1), `A follower of ${name} saw nothing live.`);
  }
  const lag = median(followed.flatMap(({ lags }) => lags));
  return {
    Runner: cpu[0],
    Follower: cpu[1],
    Server: cpu[2],
    All: sum(cpu),
    "Follower's median lag, ms": lag,
  };
}

const medians = (results) =>
  Object.fromEntries(Object.keys(results[0]).map((key) => [key, median(results.map((each) => each[key]))]));

async function printCpu(contenders, streams) {
  const runs = Object.entries(contenders).map(([name, each]) => [
    name,
    (round) => measure(each, { name, streams, ...round }),
  ]);
  const results = await interleave(Object.fromEntries(runs), { rounds: ROUNDS });
  const peer = results[PEER] && medians(results[PEER]);
  const rows = Object.keys(results).map((name) => {
    const own = medians(results[name]);
    const ratio = peer && name !== PEER && ratioCells(peer.All / own.All, { atLeast: 3 });
    return { Contender: CONTENDERS[name].title, ...own, ...ratio };
  });
  printTable(
    `${streams === 1 ? "One stream" : `${streams} streams at once`}: µs of CPU for each delta`,
    rows,
    `Every reply is followed, and has ${REPLY.deltas} deltas at ${MODEL_PACE} a second. Rounds here: ${ROUNDS}. ` +
      "The ratio is of the peer's CPU to ours.",
  );
}

printPreamble("Streaming with a follower in another process");
await closing(startPacedApi(WORKER_OPTIONS), (api) =>
  withContenders(choose(Object.keys(CONTENDERS)), api.urlFor(REPLY), async (contenders) => {
    for (const streams of STREAMS_AT_ONCE) await printCpu(contenders, streams);
  }),
);

// CPU for each streamed delta, through the chat handler, alone and with a follower in another process. See README.md.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { closing } from "../harness/closing.mjs";
import { dialects, postgres } from "../harness/databases.mjs";
import { printPreamble, printTable, ratioCells } from "../harness/report.mjs";
import { interleave } from "../harness/rounds.mjs";
import { scratchFolder } from "../harness/scratch.mjs";
import { choose, rounds, scaled } from "../harness/settings.mjs";
import { median, sum } from "../harness/statistics.mjs";
import { withWorker } from "../harness/workers.mjs";
import { MODEL_PACE, sendingTimes, startPacedApi } from "../workloads/paced-api.mjs";
import { QUIET_ENV } from "./quiet-env.mjs";
import { withPostgres, withRedis, withSqlite } from "./streams/servers.mjs";

const PACED = { deltas: scaled(250), perSecond: MODEL_PACE };
const CASES = [
  { title: "Alone, at full speed", streams: 5, reply: { deltas: scaled(5000) }, isFollowed: false },
  { title: "Alone, 30 streams at a model's pace", streams: 30, reply: PACED, isFollowed: false },
  {
    title: "Followed, at 3,000 deltas a second",
    streams: 1,
    reply: { deltas: 6000, perSecond: 3000 },
    isFollowed: true,
  },
  { title: "Followed, 30 streams at a model's pace", streams: 30, reply: PACED, isFollowed: true },
  { title: "Followed, one stream at a model's pace", streams: 1, reply: PACED, isFollowed: true },
];
const ROUNDS = Math.ceil(rounds / 2);
const RAMP_MS = 200;
const PEER = "ai-sdk";
const FLOOR = "bare-sdk";
const CONTENDERS = {
  sqlite: { title: "Tidemark on SQLite", module: "./tidemark.mjs", withServer: withSqlite },
  ...(dialects.includes(postgres) && {
    postgres: { title: "Tidemark on PostgreSQL", module: "./tidemark.mjs", withServer: withPostgres },
  }),
  [PEER]: { title: "AI SDK", module: "./ai-sdk.mjs", withServer: withRedis },
  [FLOOR]: { title: "Anthropic's SDK alone", module: "./bare-sdk.mjs", withServer: withSqlite },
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

async function measure({ server, runner, follower }, { name, streams, reply, isFollowed, warmingUp }) {
  const ids = Array.from({ length: streams }, () => randomUUID());
  const readCpu = () =>
    Promise.all([runner.call("cpuMicros"), follower.call("cpuMicros"), server.cpuMicros()]);
  const before = await readCpu();
  await runner.call("begin", { role: isFollowed ? "run" : "runAlone", ids, rampMs: RAMP_MS });
  await follower.call("begin", { role: "follow", ids: isFollowed ? ids : [], rampMs: RAMP_MS });
  await Promise.all([runner.call("end"), follower.call("end")]);
  const cpu = (await readCpu()).map((micros, n) => (micros - before[n]) / (streams * reply.deltas));

  const [ran, followed] = await Promise.all([runner.call("read"), follower.call("read")]);
  for (const { text } of ran) assert.equal(sendingTimes(text).length, reply.deltas);
  // Redis has no part in a stream that cannot be resumed.
  if (!isFollowed) return { All: cpu[0] + (name === PEER ? 0 : cpu[2]) };
  for (const [n, { text, lags }] of followed.entries()) {
    const sent = sendingTimes(text);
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

async function printCpu(contenders, { title, ...load }) {
  const runs = Object.entries(contenders).map(([name, each]) => [
    name,
    (round) => measure(each, { name, ...load, ...round }),
  ]);
  const results = await interleave(Object.fromEntries(runs), { rounds: ROUNDS });
  const peer = results[PEER] && medians(results[PEER]);
  const rows = Object.keys(results).map((name) => {
    const own = medians(results[name]);
    const target = name === FLOOR ? undefined : { atLeast: load.isFollowed ? 3 : 5 };
    return {
      Contender: CONTENDERS[name].title,
      ...own,
      ...(peer && name !== PEER && ratioCells(peer.All / own.All, target)),
    };
  });
  printTable(
    `${title}: µs of CPU for each delta`,
    rows,
    `A reply has ${load.reply.deltas} deltas. Rounds here: ${ROUNDS}. The ratio is of the AI SDK's CPU to the row's.`,
  );
}

printPreamble("Streaming to useChat");
await closing(startPacedApi(WORKER_OPTIONS), async (api) => {
  for (const load of CASES) {
    const names = choose(Object.keys(CONTENDERS)).filter((name) => name !== FLOOR || !load.isFollowed);
    await withContenders(names, api.urlFor(load.reply), (contenders) => printCpu(contenders, load));
  }
});

import { closing } from "../../harness/closing.mjs";
import { printTable, ratioCells } from "../../harness/report.mjs";
import { interleave } from "../../harness/rounds.mjs";
import { scaled } from "../../harness/settings.mjs";
import { median } from "../../harness/statistics.mjs";
import { startWorker } from "../../harness/workers.mjs";
import { buildRelease } from "../../workloads/old-release.mjs";
import { startPacedApi } from "../../workloads/paced-api.mjs";

const READER = new URL("../../workers/stream-reader.mjs", import.meta.url);
const RELEASE = { name: "0.1.0", commit: "9c2fbf0" };
const SIZES = [
  { deltas: 2000, replies: scaled(20) },
  { deltas: 200, replies: scaled(60) },
];

async function measure(dialect, readers, input) {
  const contender =
    ({ worker, options }) =>
    () =>
      options
        ? dialect.withDatabase(({ location }) => worker.call("store", { ...options, ...input, location }))
        : worker.call("sdk", input);
  const results = await interleave(Object.fromEntries(readers.map((each) => [each.name, contender(each)])));
  const cpu = Object.fromEntries(readers.map(({ name }) => [name, median(results[name])]));
  const ratio = cpu[RELEASE.name] && ratioCells(cpu["stream()"] / cpu[RELEASE.name], { atMost: 1.1 });
  return { Database: dialect.name, "Deltas a reply": input.deltas, ...cpu, ...ratio };
}

export async function unfollowedStreams(dialects) {
  const { module, problem } = buildRelease(RELEASE.commit);
  const ways = [
    { name: "Bare SDK" },
    { name: "events()", options: { module: "tidemark", withEvents: true } },
    { name: "stream()", options: { module: "tidemark" } },
    ...(module ? [{ name: RELEASE.name, options: { module } }] : []),
  ];
  const readers = await Promise.all(ways.map(async (way) => ({ ...way, worker: await startWorker(READER) })));
  const rows = [];
  await closing(startPacedApi(), async (api) => {
    for (const dialect of dialects) {
      for (const size of SIZES) {
        rows.push(await measure(dialect, readers, { ...size, baseURL: api.urlFor(size) }));
      }
    }
  });
  await Promise.all(readers.map(({ worker }) => worker.stop()));

  const comparison = module
    ? `The ratio is of stream() to that of release ${RELEASE.name}.`
    : `**Release ${RELEASE.name} is skipped, as it could not be built** (${problem}).`;
  printTable(
    "A stream that nobody follows: µs of CPU for each delta",
    rows,
    `Whole turns, whose deltas come all at once. Neither the API nor a database server is counted. ${comparison}`,
  );
}

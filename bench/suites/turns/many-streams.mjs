import assert from "node:assert/strict";
import { format, printTable } from "../../harness/report.mjs";
import { quick, scaled } from "../../harness/settings.mjs";
import { assertStored, withProcesses } from "./processes.mjs";
import { followerRows } from "./rows.mjs";

const STREAMS = scaled(2000);
const FOLLOW_EVERY = 10;
/** Two cores must carry the API and the database too, so this is far below a model's pace. */
const PACE = 2;
const SECONDS = quick ? 8 : 30;
const REPLY = { deltas: PACE * SECONDS, perSecond: PACE };
const RAMP_MS = scaled(10_000);
const JOINING_MS = scaled(4000);

async function measure({ api, store, runner, follower }) {
  const ids = Array.from({ length: STREAMS }, (_, n) => `chat-${n}`);
  const followedIds = ids.filter((_, n) => n % FOLLOW_EVERY === 0);
  await runner.call("start", { ids, rampMs: RAMP_MS });
  const following = await follower.call("follow", { ids: followedIds, rampMs: JOINING_MS });
  const running = await runner.call("finish");

  assert.equal(await api.mostOpen(), STREAMS, "The streams did not all run at once.");
  for (const [n, id] of ids.entries()) {
    const seen = n % FOLLOW_EVERY === 0 ? [following.followed[n / FOLLOW_EVERY].text] : [];
    await assertStored(store.conversation(id), REPLY.deltas, running.texts[n], ...seen);
  }
  const row = async (Process, worker, { stall }) => ({
    Process,
    "Longest stall": stall,
    "Peak RSS, MB": await worker.call("peakRssMB"),
    "CPU, seconds": (await worker.call("cpuMicros")) / 1e6,
  });
  const processRows = [await row("Runner", runner, running), await row("Follower", follower, following)];
  return { followed: following.followed, processRows };
}

export async function manyStreams(dialect) {
  const { followed, processRows } = await withProcesses(dialect, REPLY, measure);
  printTable(
    `${format(STREAMS)} streams at once, ${followed.length} of them followed from another process: ${dialect.name}`,
    followerRows(followed),
    `Each has ${PACE} deltas a second for ${SECONDS} s, which makes ${format(PACE * STREAMS)} a second in all. ` +
      `They start over ${RAMP_MS / 1000} s, and then the followers come over ${JOINING_MS / 1000} s. ` +
      "All ended, and equal what is stored.",
  );
  printTable(`The processes of those streams: ${dialect.name}`, processRows);
}

import { setTimeout as sleep } from "node:timers/promises";
import { printTable } from "../../harness/report.mjs";
import { scaled } from "../../harness/settings.mjs";
import { MODEL_PACE } from "../../workloads/paced-api.mjs";
import { assertStored, withProcesses } from "./processes.mjs";
import { followerRows } from "./rows.mjs";

const REPLIES = scaled(20);
const REPLY = { deltas: 75, perSecond: MODEL_PACE };
/** A runner looks for followers this often, so they come at any point of that period. */
const PERIOD_MS = 250;

async function followOne({ api, store, runner, follower }, id) {
  await runner.call("start", { ids: [id] });
  await api.nextArrival();
  await sleep(100 + Math.random() * PERIOD_MS);
  const { followed } = await follower.call("follow", { ids: [id] });
  const { texts } = await runner.call("finish");
  await assertStored(store.conversation(id), REPLY.deltas, texts[0], followed[0].text);
  return followed[0];
}

export async function oneFollower(dialect) {
  const followed = [];
  await withProcesses(dialect, REPLY, async (processes) => {
    await followOne(processes, "warm-up");
    for (let n = 0; n < REPLIES; n++) followed.push(await followOne(processes, `chat-${n}`));
  });
  printTable(
    `A follower in another process: ${dialect.name}`,
    followerRows(followed),
    `It comes at a random moment to a reply that is streaming at ${MODEL_PACE} deltas a second.`,
  );
}

import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { format, printTable } from "../../harness/report.mjs";
import { scaled } from "../../harness/settings.mjs";
import { sharedNow, Stopwatch } from "../../harness/timing.mjs";
import { assertStored, withProcesses } from "./processes.mjs";
import { timesRow } from "./rows.mjs";

const REPLY = { deltas: 20 };
const BACKLOG = { conversations: 50, turnsEach: scaled(10) };
const STARTS = scaled(100);
const IDLE_MS = scaled(5000);
/** A worker looks at the queue this often, so turns come at any point of that period. */
const PERIOD_MS = 100;

/** Queues a backlog while no worker runs, and then has one work it off. */
async function drain({ api, store, runner }, prefix) {
  const chats = Array.from({ length: BACKLOG.conversations }, (_, n) => store.conversation(`${prefix}-${n}`));
  const turns = chats.length * BACKLOG.turnsEach;
  const [enqueues, working] = [new Stopwatch(), new Stopwatch()];
  for (let n = 0; n < turns; n++) await enqueues.time(() => chats[n % chats.length].enqueue("Go on."));
  const report = await working.time(() => runner.call("workOnce"));
  assert.deepEqual(report, { finished: turns, failed: 0, resumed: 0 });
  for (const chat of chats) assert.equal((await chat.messages()).length, 2 * BACKLOG.turnsEach);
  for (let n = 0; n < turns; n++) await api.nextArrival();
  return { enqueueTimes: enqueues.times, perSecond: (turns * 1000) / working.times[0] };
}

async function timeToStart({ api, store }, id) {
  const chat = store.conversation(id);
  await sleep(PERIOD_MS * (0.5 + Math.random()));
  const { turnId } = await chat.enqueue("Go on.");
  const queuedAt = sharedNow();
  const arrivedAt = await api.nextArrival();
  await (await chat.follow({ turnId })).finalMessage();
  await assertStored(chat, REPLY.deltas);
  return arrivedAt - queuedAt;
}

async function idlePercent({ runner }) {
  const before = await runner.call("cpuMicros");
  await sleep(IDLE_MS);
  return (100 * ((await runner.call("cpuMicros")) - before)) / (IDLE_MS * 1000);
}

export const queuedTurns = (dialect) =>
  withProcesses(dialect, REPLY, async (processes) => {
    await drain(processes, "warm-up");
    const { enqueueTimes, perSecond } = await drain(processes, "backlog");
    await processes.runner.call("work");
    const starts = [];
    for (let n = 0; n < STARTS; n++) starts.push(await timeToStart(processes, `chat-${n}`));
    const idle = await idlePercent(processes);
    printTable(
      `Queued turns, with a worker in another process: ${dialect.name}`,
      [
        timesRow("From enqueue() to the API, if the worker is idle", starts, 300),
        timesRow("enqueue()", enqueueTimes),
      ],
      `One worker finishes **${format(perSecond)} turns a second** in ${BACKLOG.conversations} conversations, ` +
        `if the API answers at once. Idle, it takes **${format(idle)}% of a core**, without a database server's share.`,
    );
  });

import { closing } from "../../harness/closing.mjs";
import { sqlite } from "../../harness/databases.mjs";
import { printTable, ratioCells } from "../../harness/report.mjs";
import { compare } from "../../harness/rounds.mjs";
import { scaled } from "../../harness/settings.mjs";
import { Stopwatch } from "../../harness/timing.mjs";
import { STORES } from "../../stores/index.mjs";
import { history } from "../../workloads/content.mjs";
import { assertLength } from "../../workloads/operations.mjs";

const CONVERSATIONS = 64;
const MESSAGES = history(2 + scaled(40));
const [SEED, APPENDED] = [MESSAGES.slice(0, 2), MESSAGES.slice(2)];

async function appendToAll(store) {
  const handles = await Promise.all(Array.from({ length: CONVERSATIONS }, async () => store.create(SEED)));
  const appendInOrder = async (handle) => {
    for (const message of APPENDED) await store.append(handle, message);
  };
  const stopwatch = new Stopwatch();
  await stopwatch.time(() => Promise.all(handles.map(appendInOrder)));
  for (const handle of handles) await assertLength(store, handle, MESSAGES.length);
  return stopwatch;
}

export async function manyConversations(dialect) {
  const contender = (open) => () =>
    dialect.withDatabase(({ location }) => closing(open(location, "full"), appendToAll));
  const { ours, floor } = await compare({ ours: contender(STORES.Tidemark), floor: contender(STORES.Floor) });
  const perSecond = ({ median }) => (CONVERSATIONS * APPENDED.length * 1000) / median;
  printTable(`Appends a second to ${CONVERSATIONS} conversations at once: ${dialect.name}, "full"`, [
    {
      Tidemark: perSecond(ours),
      Floor: perSecond(floor),
      ...ratioCells(perSecond(ours) / perSecond(floor), dialect === sqlite ? { atLeast: 4 } : undefined),
      "Our longest stall": ours.stall,
    },
  ]);
}

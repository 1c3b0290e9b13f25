import assert from "node:assert/strict";
import { EventEmitter, once } from "node:events";
import { openStore } from "tidemark";
import { closing } from "../../harness/closing.mjs";
import { comparisonCells, printTable } from "../../harness/report.mjs";
import { compare } from "../../harness/rounds.mjs";
import { scaled } from "../../harness/settings.mjs";
import { Stopwatch } from "../../harness/timing.mjs";
import { STORES } from "../../stores/index.mjs";
import { PARAMS, summarizingClient } from "../../workloads/canned-replies.mjs";
import { history } from "../../workloads/content.mjs";
import { OPERATIONS } from "../../workloads/operations.mjs";

const ROWS = 2000;
const SAMPLES = scaled(3);

/** Times from the moment that the summary arrives until `compact()` resolves. */
function timeSwaps({ location }) {
  const summary = new EventEmitter();
  const client = summarizingClient(() => new Promise((answer) => summary.emit("asked", answer)));
  const options = { database: location, client, params: PARAMS, compaction: { auto: false } };
  return closing(openStore(options), async (store) => {
    const stopwatch = new Stopwatch();
    for (let sample = 0; sample < SAMPLES; sample++) {
      const chat = store.conversation(`chat-${sample}`);
      await chat.append(history(ROWS));
      const compacting = chat.compact();
      const [answer] = await once(summary, "asked");
      const { status, watermark } = await stopwatch.time(() => {
        answer();
        return compacting;
      });
      assert.deepEqual([status, watermark, (await chat.messages()).length], ["applied", ROWS, 1]);
    }
    return stopwatch;
  });
}

const timeColdLoads = ({ location }) =>
  OPERATIONS["cold load"](() => STORES.Tidemark(location, "full"), { size: ROWS, samples: SAMPLES });

export async function swap(dialect) {
  const results = await compare({
    Tidemark: () => dialect.withDatabase(timeSwaps),
    "Our cold load": () => dialect.withDatabase(timeColdLoads),
  });
  printTable(`The swap: ${dialect.name}, "full"`, [
    { Rows: ROWS, ...comparisonCells(results, { atMost: 10 }) },
  ]);
}

// One long conversation against the strict fake. Delays are modelled and added to a virtual clock, not slept.
import assert from "node:assert/strict";
import { openStore } from "tidemark";
import { createFakeApi } from "tidemark/testing";
import { closing } from "../harness/closing.mjs";
import { sqlite } from "../harness/databases.mjs";
import { format, printPeakMemory, printTable } from "../harness/report.mjs";
import { scaled } from "../harness/settings.mjs";
import { median, sum } from "../harness/statistics.mjs";
import { PARAMS } from "../workloads/canned-replies.mjs";
import { textAt } from "../workloads/content.mjs";

const TURNS = scaled(500);
const AT_TOKENS = scaled(100_000);
const KEEP_TURNS = 2;
const SUMMARY_TOKENS = 2000;
const SUMMARY = "word".repeat(SUMMARY_TOKENS);

// Assumptions, not measurements of the live API.
const SECONDS = { betweenTurns: 20, toStart: 0.5 };
const TOKENS_A_SECOND = { fresh: 20_000, cached: 200_000, output: 60 };
// Relative to uncached input.
const PRICE = { cacheWrite: 1.25, cacheRead: 0.1 };

const callSeconds = ({ fresh, cached = 0, output }) =>
  SECONDS.toStart +
  fresh / TOKENS_A_SECOND.fresh +
  cached / TOKENS_A_SECOND.cached +
  output / TOKENS_A_SECOND.output;

const replySeconds = ({ usage }) =>
  callSeconds({
    fresh: usage.input_tokens + usage.cache_creation_input_tokens,
    cached: usage.cache_read_input_tokens,
    output: usage.output_tokens,
  });

// The API does not say that a summary reads the prompt cache, so here it never does.
const summarySeconds = ({ contextTokens }) => callSeconds({ fresh: contextTokens, output: SUMMARY_TOKENS });

/** `beforeTurn(now)` gives the seconds that the user waits before the request can go out. */
const STRATEGIES = {
  "No compaction": { auto: false, start: () => ({}) },
  "Blocking compaction": {
    auto: false,
    start: ({ chat }) => ({
      async beforeTurn() {
        const status = await chat.status();
        if (!status.due) return 0;
        assert.equal((await chat.compact({ keepTurns: KEEP_TURNS })).status, "applied");
        return summarySeconds(status);
      },
    }),
  },
  Tidemark: { auto: true, start: inBackground },
};

/** Holds each summary at the fake until the virtual clock says that it is done. Turns go on meanwhile. */
function inBackground({ api, store, chat }) {
  let hold = api.hold("summary");
  let doneAt;
  return {
    async afterTurn(now) {
      const status = await chat.status();
      if (doneAt !== undefined || !status.due) return;
      await hold.reached;
      doneAt = now + summarySeconds(status);
    },
    async beforeTurn(now) {
      if (doneAt === undefined || now < doneAt) return 0;
      hold.release();
      await store.idle();
      [hold, doneAt] = [api.hold("summary"), undefined];
      return 0;
    },
    finish: () => hold.release(),
  };
}

async function replay({ api, store, start }) {
  const chat = store.conversation("replay");
  const { beforeTurn, afterTurn, finish } = start({ api, store, chat });
  const waits = [];
  for (let turn = 0, now = 0; turn < TURNS; turn++) {
    const blocked = (await beforeTurn?.(now)) ?? 0;
    api.reply(textAt(turn * 2 + 1));
    waits.push(blocked + replySeconds(await chat.send(textAt(turn * 2))));
    now += waits.at(-1);
    await afterTurn?.(now);
    now += SECONDS.betweenTurns;
  }
  finish?.();
  await store.idle();

  const ledger = await chat.compactions();
  assert.equal((await chat.transcript()).length, TURNS * 2);
  assert.equal(api.billed.turns, TURNS);
  assert.equal(ledger.filter(({ status }) => status === "applied").length, api.billed.summaries);
  return waits;
}

const rows = [];
for (const [name, { auto, start }] of Object.entries(STRATEGIES)) {
  const api = createFakeApi({ record: false, summariesReadCache: false, respond: () => SUMMARY });
  const compaction = { auto, atTokens: AT_TOKENS, keepTurns: KEEP_TURNS };
  const waits = await sqlite.withDatabase(({ location }) =>
    closing(openStore({ database: location, client: api.client, params: PARAMS, compaction }), (store) =>
      replay({ api, store, start }),
    ),
  );
  const { summaries, inputTokens, cacheWriteTokens, cacheReadTokens, outputTokens } = api.billed;
  assert.equal(summaries > 0, name !== "No compaction");
  rows.push({
    Strategy: name,
    Summaries: summaries,
    "Total wait, s": Math.round(sum(waits)),
    "Median, s": median(waits),
    "Longest, s": Math.max(...waits),
    "Uncached input": inputTokens,
    "Cache writes": cacheWriteTokens,
    "Cache reads": cacheReadTokens,
    "Input, weighted by price": Math.round(
      inputTokens + cacheWriteTokens * PRICE.cacheWrite + cacheReadTokens * PRICE.cacheRead,
    ),
    Output: outputTokens,
  });
}

printTable(
  `${TURNS} turns of 1 KB each way, compacting at ${format(AT_TOKENS)} tokens`,
  rows,
  [
    `**The waits are modelled, not measured**, and leave out the store's own time. A call takes`,
    `${SECONDS.toStart} s to start, reads ${format(TOKENS_A_SECOND.fresh)} tokens a second`,
    `(${format(TOKENS_A_SECOND.cached)} from the cache) and writes ${TOKENS_A_SECOND.output}. The user takes`,
    `${SECONDS.betweenTurns} s between turns, so the cache never expires. A summary has ${format(SUMMARY_TOKENS)}`,
    `tokens and its input is all uncached. Blocking compaction runs when the next message arrives. Tokens are`,
    `the fake's count; a cache write is weighted ${PRICE.cacheWrite} and a read ${PRICE.cacheRead}.`,
  ].join(" "),
);
printPeakMemory();

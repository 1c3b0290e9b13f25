import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { openStore } from "tidemark";
import { closing } from "../../harness/closing.mjs";
import { printTable, ratioCells } from "../../harness/report.mjs";
import { compare } from "../../harness/rounds.mjs";
import { rounds, scaled } from "../../harness/settings.mjs";
import { Stopwatch } from "../../harness/timing.mjs";
import { PARAMS } from "../../workloads/canned-replies.mjs";
import { history, textAt } from "../../workloads/content.mjs";
import { startLoopbackApi } from "../../workloads/loopback-api.mjs";

const SUMMARY_MS = scaled(5000);
const CONVERSATIONS = 8;
const SEED = history(200);
// The seed is over this, so each conversation's first turn starts a summary.
const AT_TOKENS = 45_000;
// Turns keep to a timetable, so both runs take the same number, and the swaps land among them.
const TURN_EVERY_MS = 12;
const TURNS = Math.ceil((SUMMARY_MS + 500) / TURN_EVERY_MS);

async function timeTurns(store, { auto, warmingUp }) {
  const ids = Array.from({ length: CONVERSATIONS }, (_, n) => `chat-${n}`);
  for (const id of ids) await store.conversation(id, { compaction: { auto: false } }).append(SEED);
  const chats = ids.map((id) => store.conversation(id, { compaction: { auto, atTokens: AT_TOKENS } }));

  const stopwatch = new Stopwatch();
  const start = performance.now();
  const turns = warmingUp ? 50 : TURNS;
  for (let turn = 0; turn < turns; turn++) {
    await sleep(Math.max(0, start + turn * TURN_EVERY_MS - performance.now()));
    const text = textAt(turn);
    const reply = await stopwatch.time(() => chats[turn % CONVERSATIONS].send(text));
    assert.equal(reply.stop_reason, "end_turn");
  }
  // Closing at once abandons the summaries, which a warm-up need not wait for.
  if (warmingUp) return store.close({ timeoutMs: 0 });

  await store.idle();
  for (const chat of chats) assert.equal((await chat.compactions())[0]?.status, auto ? "applied" : undefined);
  return stopwatch;
}

export async function slowSummaries(dialect) {
  const { on, off } = await closing(startLoopbackApi({ summaryMs: SUMMARY_MS }), (api) => {
    const client = api.client("compacting");
    const contender = (auto) => (round) =>
      dialect.withDatabase(({ location }) =>
        closing(openStore({ database: location, client, params: PARAMS }), (store) =>
          timeTurns(store, { auto, ...round }),
        ),
      );
    return compare({ on: contender(true), off: contender(false) }, { rounds: Math.ceil(rounds / 2) });
  });
  const row = (Figure, key, target) => ({
    Figure,
    Compacting: on[key],
    "No compaction": off[key],
    ...ratioCells(on[key] / off[key], target),
  });
  printTable(
    `send() while summaries take ${SUMMARY_MS / 1000} s: ${dialect.name}, "full"`,
    [row("Median", "median"), row("p99", "p99", { atMost: 1.2 }), row("Longest stall", "stall")],
    `${TURNS} turns over ${CONVERSATIONS} conversations of ${SEED.length} messages, all compacting at once.`,
  );
}

import { rounds as defaultRounds } from "./settings.mjs";
import { median, p99 } from "./statistics.mjs";

/**
 * Runs each contender once a round, in rotating order so that a drifting machine favours none, and
 * gives each one's results by name. A first round, in which `warmingUp` is true, is thrown away.
 */
export async function interleave(contenders, { rounds = defaultRounds } = {}) {
  const names = Object.keys(contenders);
  const results = Object.fromEntries(names.map((name) => [name, []]));
  for (let round = 0; round <= rounds; round++) {
    for (let place = 0; place < names.length; place++) {
      const name = names[(place + round) % names.length];
      const result = await contenders[name]({ warmingUp: round === 0 });
      if (round > 0) results[name].push(result);
    }
  }
  return results;
}

/** Interleaves contenders that each return a `Stopwatch`, and gives `{ median, p99, stall }` by name. */
export async function compare(contenders, options) {
  const results = Object.entries(await interleave(contenders, options));
  return Object.fromEntries(results.map(([name, stopwatches]) => [name, summarize(stopwatches)]));
}

export function summarize(stopwatches) {
  return {
    median: median(stopwatches.map(({ times }) => median(times))),
    p99: p99(stopwatches.flatMap(({ times }) => times)),
    stall: Math.max(...stopwatches.map(({ stall }) => stall)),
  };
}

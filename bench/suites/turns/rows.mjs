import assert from "node:assert/strict";
import { within } from "../../harness/report.mjs";
import { median, p99 } from "../../harness/statistics.mjs";

export function followerRows(followed) {
  const lags = followed.flatMap((each) => each.lags);
  assert.ok(lags.length > 0, "No follower saw a reply while it streamed.");
  return [
    timesRow(
      "From follow() to the first text delta",
      followed.map(({ firstMs }) => firstMs),
      500,
    ),
    timesRow("Lag of each later delta, from the API", lags, 250),
  ];
}

/** A limit is for the p99. */
export const timesRow = (Figure, times, limitMs) => ({
  Figure,
  Samples: times.length,
  Median: median(times),
  p99: p99(times),
  "Target for p99": limitMs && within(p99(times), limitMs),
});

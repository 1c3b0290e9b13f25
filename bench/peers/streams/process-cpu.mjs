// The CPU of processes that are not ours, from Linux's /proc.
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { sum } from "../../harness/statistics.mjs";

const MICROS_A_TICK = 10_000;

/** The microseconds that a process and its children have used, with those that have ended. */
export function familyCpuMicros(pid) {
  const children = readdirSync("/proc").filter((name) => /^\d+$/.test(name) && statOf(name)?.parent === pid);
  return sum([pid, ...children].map(ownMicros)) + statOf(pid).endedChildrenMicros;
}

export function statOf(pid) {
  return unlessEnded(pid, () => {
    const [, name, rest] = readFileSync(`/proc/${pid}/stat`, "utf8").match(/\((.*)\) (.*)/s);
    const fields = rest.split(" ").map(Number);
    return { name, parent: fields[1], endedChildrenMicros: (fields[13] + fields[14]) * MICROS_A_TICK };
  });
}

/** The ticks in `stat` are too coarse for a single stream. The scheduler counts nanoseconds. */
function ownMicros(pid) {
  const nanos = (thread) => parseInt(readFileSync(`/proc/${pid}/task/${thread}/schedstat`, "utf8"));
  return unlessEnded(pid, () => sum(readdirSync(`/proc/${pid}/task`).map(nanos)) / 1000) ?? 0;
}

function unlessEnded(pid, read) {
  try {
    return read();
  } catch (error) {
    if (existsSync(`/proc/${pid}`)) throw error;
    return undefined;
  }
}

/** Collects the timed parts of one measurement. Whatever runs outside `time` is free. */
export class Stopwatch {
  /** Milliseconds for each call. */
  times = [];
  /** The longest that the event loop was held during any of them, to within a millisecond. */
  stall = 0;

  async time(work) {
    const stopWatching = watchStalls();
    try {
      const start = performance.now();
      const result = await work();
      this.times.push(performance.now() - start);
      return result;
    } finally {
      this.stall = Math.max(this.stall, stopWatching());
    }
  }
}

/**
 * Returns a function that stops watching and gives the longest gap between two turns of the event loop.
 * Node's `monitorEventLoopDelay` would miss work that holds the loop from start to finish.
 */
export function watchStalls() {
  let longest = 0;
  let last;
  const tick = () => {
    const now = performance.now();
    longest = Math.max(longest, now - last);
    last = now;
  };
  const timer = setInterval(tick, 1);
  last = performance.now();
  return () => {
    tick();
    clearInterval(timer);
    return longest;
  };
}

/** Milliseconds on a clock that all the processes of a machine share. */
export const sharedNow = () => Number(process.hrtime.bigint()) / 1e6;

/** The microseconds of CPU that this process has used, in all its threads. */
export function cpuMicros() {
  const { user, system } = process.cpuUsage();
  return user + system;
}

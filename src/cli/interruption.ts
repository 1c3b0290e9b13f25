import { constants } from "node:os";
import { note } from "./terminal/output.ts";

const SIGNALS = ["SIGINT", "SIGTERM"] as const;

const controller = new AbortController();
let received: (typeof SIGNALS)[number] | undefined;

/** Aborts on the first Ctrl-C or SIGTERM. */
export const interruption: AbortSignal = controller.signal;

/** The first signal asks for a clean stop. The second finds no handler, and so ends the process. */
export function listenForInterruption(): void {
  const stop = (signal: (typeof SIGNALS)[number]): void => {
    for (const each of SIGNALS) process.off(each, stop);
    received = signal;
    if (process.stderr.isTTY) note("\nStopping. Press Ctrl-C again to stop at once.");
    controller.abort();
  };
  for (const signal of SIGNALS) process.on(signal, stop);
}

export function untilInterrupted(): Promise<void> {
  return new Promise((resolve) => {
    if (interruption.aborted) resolve();
    else interruption.addEventListener("abort", () => resolve());
  });
}

/** What a shell would report for the signal; undefined if there was none. */
export function interruptedExitCode(): number | undefined {
  return received && 128 + constants.signals[received];
}

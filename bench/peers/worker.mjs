// Runs one store, so that no other's heap or timers weigh on it.
import { peakRssMB } from "../harness/report.mjs";
import { serve } from "../harness/workers.mjs";
import { converse, OPERATIONS, warmUp } from "../workloads/operations.mjs";
import { CONTENDERS } from "./contenders.mjs";

let openStore;

const opener = (location, durability) => () => openStore(location, durability);

serve({
  async load({ name }) {
    globalThis.fetch = () => {
      console.error(`${name} tried to use the network.`);
      process.exit(1);
    };
    openStore = await CONTENDERS[name]();
  },
  /** Every store gets the same time, as the same count would take the slowest minutes. */
  async warmUp({ location, durationMs }) {
    const end = performance.now() + durationMs;
    while (performance.now() < end) await warmUp(opener(location, "normal"), { samples: 50 });
  },
  time: ({ location, durability, operation, size, samples }) =>
    OPERATIONS[operation](opener(location, durability), { size, samples }),
  converse: ({ location, turns }) => converse(opener(location, "normal"), { turns }),
  peakRssMB,
});

import { openStore } from "tidemark";
import { closing } from "../../harness/closing.mjs";
import { format, printTable } from "../../harness/report.mjs";
import { compare } from "../../harness/rounds.mjs";
import { scaled } from "../../harness/settings.mjs";
import { Stopwatch } from "../../harness/timing.mjs";
import { answeringClient, PARAMS, textReply } from "../../workloads/canned-replies.mjs";
import { history, prose } from "../../workloads/content.mjs";
import { CASES } from "./cases.mjs";
import { TOOLING_CASES } from "./tooling-cases.mjs";

const OPTIONS = { client: answeringClient(), params: PARAMS, compaction: { auto: false } };
const billed = (n) => (n % 2 ? textReply(n * 250) : prose(n));

function timeCall(dialect, size, { samples = 20, prepare, run, check, checkAll }) {
  return dialect.withDatabase(({ location }) =>
    closing(openStore({ database: location, ...OPTIONS }), async (store) => {
      const chat = store.conversation("chat");
      await chat.append(history(size, billed));
      const stopwatch = new Stopwatch();
      const setting = { store, chat, size, location };
      for (let sample = 0; sample < scaled(samples); sample++) {
        const context = { ...setting, sample };
        const prepared = await prepare?.(context);
        const result = await stopwatch.time(() => run(context, prepared));
        await check?.(context, result);
      }
      await checkAll?.(setting);
      return stopwatch;
    }),
  );
}

export async function otherCalls(dialect) {
  const rows = [];
  for (const [name, call] of Object.entries({ ...CASES, ...TOOLING_CASES })) {
    const { usual, large } = await compare({
      usual: () => timeCall(dialect, 200, call),
      large: () => timeCall(dialect, 2000, call),
    });
    rows.push({
      Call: name,
      "200 messages": usual.median,
      "2,000 messages": large.median,
      Growth: `${format(large.median / usual.median)}x`,
      "p99 at 2,000": large.p99,
      "Longest stall": Math.max(usual.stall, large.stall),
    });
  }
  printTable(`Other calls: ${dialect.name}, "full"`, rows, "These have no target. Growth of 10x is linear.");
}

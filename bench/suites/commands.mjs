// Each command as a process, start-up included, on a conversation and on one ten times as long.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { openStore } from "tidemark";
import { closing } from "../harness/closing.mjs";
import { dialects } from "../harness/databases.mjs";
import { format, printTable } from "../harness/report.mjs";
import { interleave, summarize } from "../harness/rounds.mjs";
import { scratchFolder } from "../harness/scratch.mjs";
import { Stopwatch } from "../harness/timing.mjs";
import { PARAMS, textReply } from "../workloads/canned-replies.mjs";
import { history, prose } from "../workloads/content.mjs";

const MAIN = fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));
const CONFIG = fileURLToPath(new URL("../workloads/command-config.mjs", import.meta.url));
const billed = (n) => (n % 2 ? textReply(n * 250) : prose(n));

/** In this order they leave the database as they found it. Each has its arguments, and words that it must print. */
const commands = (size, file) => [
  ["--help", /Usage/],
  ["status chat", /chat/],
  ["list", /chat/],
  ["show chat", /order/],
  [`explain chat ${size}`, /order/],
  ["search order", /order/],
  ["usage", /turn/],
  ["export chat", /"type":"end"/],
  ["sweep --min-tokens 1000 --dry-run", /chat/],
  [`import ${file} --id copy --model ${PARAMS.model} --max-tokens 1024`, /copy/],
  ["compact copy --json", /applied/],
  ["undo copy --json", /undone/],
  ["chat copy", /order/, "Hello\n"],
  ["delete copy", /copy/],
  ["prune --idle 30d --json", /"conversations":0/],
  ["check --json", /"problems":\[\]/],
  ["schema --check", /./],
  ["vacuum", /./],
];

async function timeAll(location, size, file) {
  const stopwatches = [];
  for (const [line, expected, input] of commands(size, file)) {
    const stopwatch = new Stopwatch();
    const args = [MAIN, ...line.split(" "), "--database", location, "--config", CONFIG];
    const { stdout } = await stopwatch.time(() => {
      const running = promisify(execFile)(process.execPath, args, { env: {}, maxBuffer: Infinity });
      running.child.stdin.end(input);
      return running;
    });
    assert.match(stdout, expected, line);
    stopwatches.push(stopwatch);
  }
  return stopwatches;
}

function withConversation(dialect, size, work) {
  return dialect.withDatabase(async ({ location }) => {
    const file = join(scratchFolder(), `history-${size}.jsonl`);
    writeFileSync(
      file,
      history(size)
        .map((message) => `${JSON.stringify(message)}\n`)
        .join(""),
    );
    await closing(openStore({ database: location, params: PARAMS }), (store) =>
      store.conversation("chat").append(history(size, billed)),
    );
    return work(() => timeAll(location, size, file));
  });
}

for (const dialect of dialects) {
  const results = await withConversation(dialect, 200, (usual) =>
    withConversation(dialect, 2000, (large) => interleave({ usual, large }, { rounds: 1 })),
  );
  const rows = commands(0, "").map(([line], index) => {
    const [usual, large] = [results.usual, results.large].map(
      (rounds) => summarize(rounds.map((round) => round[index])).median,
    );
    return {
      Command: line.split(" ")[0],
      "200 messages": usual,
      "2,000 messages": large,
      Growth: `${format(large / usual)}x`,
    };
  });
  printTable(`Commands: ${dialect.name}`, rows, "One round after a warm-up. `ui` is in the inspector suite.");
}

// Eight questions, with a compaction in the background while they go on. `--live` uses the real API.
import { rmSync } from "node:fs";
import Anthropic from "@anthropic-ai/sdk";
import Database from "better-sqlite3";
import { openStore } from "tidemark";
import { createFakeApi } from "tidemark/testing";

const DATABASE = "demo.db";
const DIALOGUE = [
  [
    "I am planning three days of coastal walking in Northumberland. Where should I start?",
    "Start at Alnmouth. The station is close to the path, and walking north keeps the sun at your back and the castles ahead.",
  ],
  [
    "How far is a sensible first day?",
    "About 11 miles, to Craster. It is flat, mostly beach and field edge, and there is a pub at Boulmer for lunch.",
  ],
  [
    "And the second day?",
    "Craster to Bamburgh, about 14 miles. Leave early to have Dunstanburgh to yourself, and stop at Seahouses for supplies.",
  ],
  [
    "I want to finish on Holy Island. Is that possible?",
    "Yes, but it is a long day of 19 miles, and the causeway floods twice a day. Take the bus for the inland stretch.",
  ],
  [
    "How do I know when it is safe to cross?",
    "The county council publishes safe crossing times. On foot, set out two hours before low water and follow the poles.",
  ],
  ["What should I pack?", "A windproof layer, shoes that you can wade in, and a paper map."],
  ["Remind me where the first night is?", "In Craster, 11 miles from your start at Alnmouth."],
  ["Thanks. Sum it up in one line.", "Alnmouth, Craster, Bamburgh, Holy Island; and mind the tide."],
] as const;

const live = process.argv.includes("--live");
const fake = createFakeApi({ latencyMs: ({ kind }) => (kind === "summary" ? 750 : 300) });
fake.reply(...DIALOGUE.map(([, answer]) => answer));
fake.summary(
  "A three-day walk: Alnmouth, Craster (11 miles), Bamburgh (14), then Holy Island (19, tidal causeway).",
);
console.log(
  live
    ? "Using the REAL API. This is billed.\n"
    : "Using the FAKE API: scripted answers, no key, no network.\n",
);

for (const suffix of ["", "-wal", "-shm"]) rmSync(DATABASE + suffix, { force: true });
const store = await openStore({
  database: DATABASE,
  client: live ? new Anthropic() : fake.client,
  params: { model: "claude-opus-5-5", max_tokens: 2048, system: "You plan walks. Answer in two sentences." },
  compaction: { atTokens: live ? 500 : 190, keepTurns: 1 }, // tiny, so that eight questions reach it
});

// Anyone can read the history with SQL, on a connection of their own.
const sql = new Database(DATABASE, { readonly: true });
const LIVE_ROWS = "select seq, role, substr(content, 1, 60) as content from tidemark_messages order by seq";
function printLiveRows(title: string): void {
  console.log(`\n${title}`);
  for (const { seq, role, content } of sql.prepare(LIVE_ROWS).all() as {
    seq: number;
    role: string;
    content: string;
  }[]) {
    console.log(`  ${String(seq).padStart(2)}  ${role.padEnd(9)}  ${content}`);
  }
  console.log();
}

store.on("compactionStarted", ({ watermark }) =>
  printLiveRows(`Summarizing rows up to ${watermark} in the background. Live rows before the swap:`),
);
store.on("compaction", ({ status }) => printLiveRows(`The compaction is ${status}. Live rows now:`));
store.on("error", ({ error }) => console.error(error));

const chat = store.conversation("walk");
for (const [question] of DIALOGUE) {
  console.log(`> ${question}`);
  const reply = await chat.send(question);
  console.log(`  ${reply.content.flatMap((block) => (block.type === "text" ? block.text : [])).join("")}`);
}
await store.idle();

console.log("\nThe ledger:");
console.table(await chat.compactions(), ["status", "trigger", "watermark", "tokensBefore", "tokensAfter"]);
sql.close();
await store.close();

console.log(`\nThe summarized rows are still there. Try:\n`);
console.log(
  `  sqlite3 -box ${DATABASE} "select seq, role, reason, substr(content, 1, 50) from tidemark_archive"`,
);
console.log(`\nOr see it in the browser:\n\n  node dist/cli/main.js ui --database ${DATABASE}`);

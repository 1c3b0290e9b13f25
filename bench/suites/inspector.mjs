// Each of the inspector's pages, over HTTP, in a store and in one with ten times as much.
import assert from "node:assert/strict";
import { openStore } from "tidemark";
import { startInspector } from "../../dist/inspector/index.js";
import { closing } from "../harness/closing.mjs";
import { dialects } from "../harness/databases.mjs";
import { format, printPeakMemory, printTable, ratioCells } from "../harness/report.mjs";
import { compare } from "../harness/rounds.mjs";
import { scaled } from "../harness/settings.mjs";
import { Stopwatch } from "../harness/timing.mjs";
import { PARAMS, summarizingClient, textReply } from "../workloads/canned-replies.mjs";
import { history, prose, shortChat } from "../workloads/content.mjs";

const OPTIONS = {
  client: summarizingClient(),
  params: PARAMS,
  compaction: { auto: false },
  durability: "normal",
};
const TARGET = { atMost: 2 };
const AT_ONCE = 100;
/** About where the default threshold falls, with messages of 1,000 bytes. */
const MESSAGES_PER_COMPACTION = 400;

const billed = (n) => (n % 2 ? textReply(n * 250) : prose(n));

/** Each of these fills a store, and answers the pages to time: their paths, and words that they must hold. */
async function manyConversations(store, count) {
  const create = (n) =>
    store.conversation(`chat-${n}`).append([shortChat(0), textReply(n < 100 ? 150_000 : 100)]);
  for (let made = 0; made < count; made += AT_ONCE) {
    await Promise.all(Array.from({ length: AT_ONCE }, (_, n) => create(made + n)));
  }
  // The first search builds the index.
  await store.search("order");
  return {
    "Newest conversations": ["", "Next page"],
    "Conversations by id": ["?list=id", "chat-0"],
    "Due conversations": ["?list=due", "chat-0"],
    "An id prefix that few have": ["?prefix=chat-999", "chat-999"],
    Search: ["search?words=order", "Next page"],
    "One conversation": ["conversation?id=chat-0", "seq-2"],
    "Usage, with every call in range": ["usage", PARAMS.model],
  };
}

async function longConversation(store, length, { compacts }) {
  const chat = store.conversation("chat");
  for (let written = 0; written < length; written += MESSAGES_PER_COMPACTION / 2) {
    if (compacts && written % MESSAGES_PER_COMPACTION > 0) await chat.compact({ keepTurns: 2 });
    await chat.append(history(MESSAGES_PER_COMPACTION / 2, billed));
  }
  const { seq } = await chat.status();
  const [newest] = await chat.compactions({ order: "desc", limit: 1 });
  return {
    "Newest messages": ["conversation?id=chat", `seq-${seq}`],
    "First messages": ["conversation?id=chat&after=0", "seq-1"],
    "What the model sees": ["conversation?id=chat&view=model", "Page 1 of"],
    "The last reply, explained": [`reply?id=chat&seq=${seq}`, "↑ Earlier"],
    ...(newest && {
      "All compactions": ["compactions?id=chat", "applied"],
      "One compaction": [`compaction?id=chat&compaction=${newest.id}`, `seq-${newest.watermark}`],
    }),
  };
}

async function timePage({ url, pages }, name) {
  const [path, expected] = pages[name];
  const stopwatch = new Stopwatch();
  for (let sample = 0; sample < scaled(20); sample++) {
    const page = await stopwatch.time(async () => (await fetch(url + path)).text());
    assert.ok(page.includes(expected), `"${name}" lacks "${expected}"`);
  }
  return stopwatch;
}

async function comparePages(smallSite, largeSite) {
  const rows = [];
  for (const name of Object.keys(largeSite.pages)) {
    const { small, large } = await compare({
      small: () => timePage(smallSite, name),
      large: () => timePage(largeSite, name),
    });
    rows.push({
      Page: name,
      [`With ${format(smallSite.amount)}`]: small.median,
      [`With ${format(largeSite.amount)}`]: large.median,
      ...ratioCells(large.median / small.median, TARGET),
    });
  }
  return rows;
}

async function measure(dialect, title, size, fill) {
  const withSite = (amount, work) =>
    dialect.withDatabase(({ location }) =>
      closing(openStore({ database: location, ...OPTIONS }), async (store) => {
        const pages = await fill(store, amount);
        return closing(startInspector(store, { port: 0 }), ({ url }) => work({ url, pages, amount }));
      }),
    );
  const rows = await withSite(scaled(size / 10), (small) =>
    withSite(scaled(size), (large) => comparePages(small, large)),
  );
  printTable(`${title}: ${dialect.name}`, rows);
}

for (const dialect of dialects) {
  await measure(dialect, "Conversations in the store", 100_000, manyConversations);
  await measure(dialect, "Messages in one conversation", 20_000, (store, length) =>
    longConversation(store, length, { compacts: true }),
  );
  await measure(dialect, "Messages in one that was never compacted", 20_000, (store, length) =>
    longConversation(store, length, { compacts: false }),
  );
}
printPeakMemory();

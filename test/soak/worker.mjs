// One process of the soak. It writes down what it does, synchronously, so that the record outlives a SIGKILL.
import { randomInt, randomUUID } from "node:crypto";
import { appendFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import Anthropic from "@anthropic-ai/sdk";
import { openStore } from "tidemark";

const { database, url, journal, roles, conversations, params, compaction, leaseMs, unfinished } = JSON.parse(
  process.argv[2],
);
const note = (entry) => appendFileSync(journal, `${JSON.stringify(entry)}\n`);
// All processes of a machine share this clock, and it never goes back.
const now = () => Number(process.hrtime.bigint() / 1000n);
const oneOf = (values) => values[randomInt(values.length)];

// What a backend would retry. Anything else is a finding.
const EXPECTED = ["lease_lost", "busy", "database_unavailable", "commit_unknown"];

function noteIfUnexpected(error) {
  if (!EXPECTED.includes(error.code) && error.status !== 529) note({ unexpected: String(error.stack) });
}

async function persist(work) {
  for (;;) {
    try {
      return await work();
    } catch (error) {
      noteIfUnexpected(error);
      await sleep(20);
    }
  }
}

/** Turns the errors with these codes into a result. */
function allowing(...codes) {
  return (error) => {
    if (!codes.includes(error.code)) throw error;
    return { code: error.code };
  };
}

async function run(_input, { toolUse, progress }) {
  note({ ran: toolUse.id });
  progress("looking");
  // Some take long enough to be steered, followed and killed.
  await sleep(randomInt(randomInt(4) ? 15 : 250));
  return "found ".repeat(40);
}

const store = await persist(() =>
  openStore({
    database,
    leaseMs,
    compaction,
    client: new Anthropic({ apiKey: "dummy-key", baseURL: url, maxRetries: 0 }),
    params: { ...params, tools: params.tools.map((tool) => ({ ...tool, run })) },
  }),
);
store.on("error", ({ error }) => noteIfUnexpected(error));

const anyId = () => `chat-${randomInt(conversations)}`;

async function busyId() {
  for (; ; await sleep(20)) {
    const busy = (await persist(() => store.list())).items.filter(({ turnRunning }) => turnRunning);
    if (busy.length > 0) return oneOf(busy).id;
  }
}

// `superseded`: another writer spoke before the retry. The input is stored all the same, which the audit checks.
const METHODS = {
  send: (chat, content, { key }) => chat.send(content, { key }).catch(allowing("superseded")),
  append: (chat, content, { key }) => chat.append({ role: "user", content }, { key }),
  enqueue: (chat, content, { key }) => chat.enqueue(content, { key }),
  enqueueNoReply: (chat, content, { key }) => chat.enqueue(content, { key, reply: false }),
  async steer(chat, content, job) {
    const stream = chat.stream(content, { key: job.key, whenBusy: "steer" });
    const reply = stream.started().then(() => {
      // From here on it must be answered, even if this process dies and no one retries.
      note({ accepted: { ...job, acceptedAt: now() } });
      return stream.finalMessage();
    });
    return reply.catch(allowing("superseded", "turn_failed", "interrupted"));
  },
};

async function write(job) {
  const content = `<${job.key}> ${"words ".repeat(40)}`;
  note({ started: job });
  await persist(() => METHODS[job.method](store.conversation(job.id), content, job));
  note({ accepted: { ...job, acceptedAt: now() } });
}

const writeNew = (role, id, method) => write({ role, id, method, key: randomUUID(), startedAt: now() });

/** Follows a turn to its end, and now and then reconnects with its cursor. So does the next process, after a kill. */
async function follow(job) {
  const { id, events } = job;
  const chat = store.conversation(id);
  async function readToEnd() {
    const [last] = events.length > 0 || randomInt(3) ? [] : await chat.turns({ order: "desc", limit: 1 });
    const stream = await chat.follow({ turnId: last?.id, after: events.at(-1)?.cursor });
    if (!stream) return events.length > 0 && note({ unexpected: `${id}: a cursor leads nowhere` });
    for await (const event of stream.events()) {
      events.push(event);
      note({ started: job });
      if (randomInt(30) === 0) return readToEnd();
    }
    note({ followed: job });
  }
  await persist(() => readToEnd().catch(allowing("turn_failed", "interrupted", "not_found")));
  note({ left: { role: job.role } });
}

const ROLES = {
  sender: () => writeNew("sender", anyId(), randomInt(4) ? "send" : "append"),
  steerer: async () => writeNew("steerer", await busyId(), "steer"),
  async queuer() {
    // Several in a row, so that there is an order to keep.
    const id = anyId();
    for (let left = randomInt(1, 4); left > 0; left--) {
      await writeNew("queuer", id, randomInt(3) ? "enqueue" : "enqueueNoReply");
    }
    await sleep(randomInt(500));
  },
  follower: async () => follow({ role: "follower", id: await busyId(), events: [] }),
  secondFollower: async () => follow({ role: "secondFollower", id: await busyId(), events: [] }),
  async compactor() {
    const chat = store.conversation(anyId());
    await persist(() => chat.compact({ keepTurns: randomInt(3) }));
    await sleep(10);
  },
  async sweeper() {
    note({ swept: (await persist(() => store.sweep({ minTokens: 500, limit: 2 }))).applied });
    await sleep(randomInt(300));
  },
  async undoer() {
    await sleep(randomInt(400));
    await persist(() => store.conversation(anyId()).undoCompaction().catch(allowing("nothing_to_undo")));
  },
};

async function play(role) {
  if (role === "worker") {
    const conversation = ({ id }) => (note({ worked: id }), store.conversation(id));
    store.work({ concurrency: 4, conversation });
    return;
  }
  const job = unfinished[role];
  if (job) await (job.events ? follow(job) : write(job));
  for (;;) await ROLES[role]();
}

process.send("ready");
await Promise.all(roles.map(play));

import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import Database from "better-sqlite3";
import pg from "pg";
import type { Conversation, Store, TranscriptEntry, Turn } from "tidemark";
import type { FakeApi } from "tidemark/testing";
import { Screen } from "../support/screen.ts";

/** An input that the store said it has. */
interface Accepted {
  id: string;
  key: string;
  role: string;
  method: "send" | "append" | "steer" | "enqueue" | "enqueueNoReply";
  startedAt: number;
  acceptedAt: number;
}

const DRAIN_MS = 120_000;

const keysIn = (value: unknown) =>
  [...JSON.stringify(value).matchAll(/<([\w-]{36})>/g)].map((match) => match[1]);

/** Checks what the killed processes left against what they were told, and counts what they did. */
export class Audit {
  readonly violations: string[] = [];
  readonly counts = {
    send: 0,
    append: 0,
    steer: 0,
    enqueue: 0,
    enqueueNoReply: 0,
    // What became of the inputs that wanted a reply. `overtaken`: a writer ended the turn before a worker came.
    answered: 0,
    failed: 0,
    overtaken: 0,
    steersJoined: 0,
    workerTurns: 0,
    resumedTurns: 0,
    followed: 0,
    followedRestarts: 0,
    toolRuns: 0,
    unknownOutcomes: 0,
    compactions: 0,
    takeovers: 0,
    sweeps: 0,
    sweptCompactions: 0,
    undos: 0,
  };
  readonly #entries: any[];

  constructor(entries: any[]) {
    this.#entries = entries;
  }

  async run(store: Store, api: FakeApi, database: string, conversations: number) {
    const chats = Array.from({ length: conversations }, (_, index) => store.conversation(`chat-${index}`));
    await this.#drain(store, chats);
    // Before any new turn, which would clear them.
    if (await hasStreamEvents(database)) this.violations.push("stream events are left");
    for (const chat of chats) {
      await this.#checkTurns(chat);
      await this.#checkHistory(chat, api);
    }
    for (const problem of (await store.check()).problems) this.violations.push(JSON.stringify(problem));

    const [toolRuns, sweeps] = [this.#all("ran"), this.#all("swept")];
    if (new Set(toolRuns).size < toolRuns.length) this.violations.push("a tool ran twice");
    this.violations.push(...this.#all("unexpected"));
    this.counts.toolRuns = toolRuns.length;
    this.counts.workerTurns = this.#all("worked").length;
    this.counts.sweeps = sweeps.length;
    this.counts.sweptCompactions = sweeps.reduce((sum, applied) => sum + applied, 0);
  }

  #all(field: string): any[] {
    return this.#entries.flatMap((entry) => entry[field] ?? []);
  }

  /** The leases of the last processes must run out first, so one run of a worker is not enough. */
  async #drain(store: Store, chats: Conversation[]) {
    for (const deadline = Date.now() + DRAIN_MS; ; await sleep(100)) {
      await store.workOnce({ signal: AbortSignal.timeout(DRAIN_MS) });
      const turns = (await Promise.all(chats.map((chat) => chat.turns()))).flat();
      const left = turns.filter(({ finishedAt, status }) => finishedAt === null || status === "waiting");
      if (left.length === 0) return;
      if (Date.now() < deadline) continue;
      this.violations.push(...left.map(({ id, status }) => `turn ${id} is still ${status}`));
      return;
    }
  }

  async #checkTurns(chat: Conversation) {
    const rows = await chat.transcript({ include: ["failed"] });
    const turns = new Map((await chat.turns()).map((turn) => [turn.id, turn]));
    const rowsByKey = groupBy(rows, ({ message }) => keysIn(message));
    const rowsByTurn = groupBy(rows.filter(isKept), ({ turnId }) => [turnId]);
    this.counts.resumedTurns += [...turns.values()].filter(({ attempts }) => attempts > 1).length;

    // A retry is accepted again. The first time is the one that counts.
    const ours: Accepted[] = this.#all("accepted").filter(({ id }) => id === chat.id);
    const inputs = [...groupBy(ours, ({ key }) => [key]).values()].map(([first]) => first);
    for (const input of inputs) {
      const copies = rowsByKey.get(input.key) ?? [];
      const row = copies.find(isKept) ?? copies.at(-1);
      const turn = turns.get(row?.turnId ?? "");
      const fate = row ? fateOf(input, row, turn, rowsByTurn.get(row.turnId) ?? []) : "lost";
      this.counts[input.method]++;
      if (fate === "answered" || fate === "failed" || fate === "overtaken") this.counts[fate]++;
      else if (fate !== "stored") {
        this.violations.push(`${chat.id}: ${input.method} ${input.key} was ${fate}`);
      }
      if (input.method === "steer" && turn && turn.inputSeq !== row!.seq) this.counts.steersJoined++;
    }

    for (const role of ["queuer", "steerer"]) {
      // A failed input may be asked again later, so its place is that of its first copy.
      const placed = inputs
        .filter((input) => input.role === role && rowsByKey.has(input.key))
        .toSorted((a, b) => rowsByKey.get(a.key)![0].seq - rowsByKey.get(b.key)![0].seq);
      let latestStart = 0;
      for (const { key, method, startedAt, acceptedAt } of placed) {
        if (acceptedAt < latestStart) {
          this.violations.push(`${chat.id}: ${method} ${key} is behind a later one`);
        }
        latestStart = Math.max(latestStart, startedAt);
      }
    }

    for (const { events } of this.#all("followed").filter(({ id }) => id === chat.id)) {
      const turnId = events.find((event: any) => event.turnId)?.turnId;
      const stored = rowsByTurn.get(turnId)?.map(({ seq, message }) => ({ seq, ...message }));
      const shown = shownBy(events);
      if (!isDeepStrictEqual(shown, stored)) {
        const evidence = {
          turn: turns.get(turnId),
          shown,
          stored,
          cursors: events.map(({ type, cursor }: any) => `${type} ${cursor}`),
        };
        this.violations.push(
          `${chat.id}: a follower does not have what is stored: ${JSON.stringify(evidence)}`,
        );
      }
      this.counts.followed++;
      this.counts.followedRestarts += events.filter(({ type }: any) => type === "restart").length;
    }
  }

  async #checkHistory(chat: Conversation, api: FakeApi) {
    api.reply("Still here.");
    await chat
      .send("Are you still there?")
      .catch((error) => this.violations.push(`${chat.id} cannot go on: ${error}`));

    const transcript = await chat.transcript();
    const stored = keysIn(transcript);
    if (new Set(stored).size < stored.length) this.violations.push(`${chat.id} holds a message twice`);
    if (String(keysIn(api.expand(await chat.messages()))) !== String(stored)) {
      this.violations.push(`${chat.id}: the model does not see each message once`);
    }
    const ledger = await chat.compactions();
    const count = (wanted: string) => ledger.filter(({ status }) => status === wanted).length;
    this.counts.compactions += count("applied") + count("undone");
    this.counts.takeovers += count("stale");
    this.counts.undos += count("undone");
    this.counts.unknownOutcomes += JSON.stringify(transcript).split("outcome is unknown").length - 1;
  }
}

const isKept = ({ state }: TranscriptEntry) => state !== "failed";

function fateOf(
  { method }: Accepted,
  row: TranscriptEntry,
  turn: Turn | undefined,
  ofTurn: TranscriptEntry[],
) {
  if (method === "append" || method === "enqueueNoReply") {
    if (!isKept(row)) return "lost";
    return ofTurn.some(({ stopReason }) => stopReason) ? "answered unasked" : "stored";
  }
  if (turn?.status === "failed" && turn.error) return "failed";
  if (!isKept(row)) return "set aside by a turn that did not fail";
  if (turn?.status === "interrupted" && turn.finishedAt) return "overtaken";
  const answers = ofTurn.filter(({ seq, stopReason }) => seq > row.seq && stopReason === "end_turn").length;
  if (turn?.status === "done" && answers === 1) return "answered";
  return `answered ${answers} times, by a turn that is ${turn?.status}`;
}

/** The messages on a screen that got these events, or why it could not show them. */
function shownBy(events: unknown[]) {
  const screen = new Screen();
  try {
    for (const event of events) screen.add(event);
  } catch (error) {
    return error;
  }
  return screen.unfinished || screen.messages;
}

function groupBy<T, K>(values: readonly T[], keysOf: (value: T) => K[]) {
  const groups = new Map<K, T[]>();
  for (const value of values) {
    for (const key of keysOf(value)) (groups.get(key) ?? groups.set(key, []).get(key)!).push(value);
  }
  return groups;
}

async function hasStreamEvents(database: string) {
  const query = "select 1 from tidemark_stream_events limit 1";
  if (/^postgres(ql)?:/.test(database)) {
    const pool = new pg.Pool({ connectionString: database });
    return (await pool.query(query).finally(() => pool.end())).rows.length > 0;
  }
  const db = new Database(database);
  const rows = db.prepare(query).all();
  db.close();
  return rows.length > 0;
}

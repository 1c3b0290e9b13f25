import { fork } from "node:child_process";
import { randomInt } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { openStore } from "tidemark";
import { createFakeApi, type FakeApi } from "tidemark/testing";
import { Audit } from "./audit.ts";

export interface SoakOptions {
  database: string;
  kills: number;
  processes: number;
  conversations: number;
  /** Runs once, halfway through, while the workers go on. */
  midway?: () => Promise<void>;
}

const SETTINGS = {
  leaseMs: 600,
  compaction: { atTokens: 1500 },
  params: {
    model: "claude-opus-5-6",
    max_tokens: 1024,
    thinking: { type: "adaptive" as const },
    tools: [{ name: "lookup", input_schema: { type: "object" as const } }],
  },
};

/** What each process does, all at once. Three processes cover every role. */
const CASTS = [
  ["sender", "steerer", "queuer", "follower", "secondFollower"],
  ["sender", "steerer", "queuer", "worker"],
  ["compactor", "sweeper", "undoer", "follower", "secondFollower", "worker"],
];

/** Kills processes at random moments, then checks what they left against what they were told. */
export async function soak({ database, kills, processes, conversations, midway }: SoakOptions) {
  const folder = mkdtempSync(join(tmpdir(), "tidemark-soak-"));
  const api = createFakeApi({
    latencyMs: () => randomInt(20),
    respond({ kind }) {
      if (randomInt(30) === 0) return { status: 529, retryAfter: 0.01 };
      return kind === "turn" && randomInt(3) === 0
        ? [{ type: "tool_use", name: "lookup", input: {} }]
        : undefined;
    },
  });
  const server = await api.listen();
  const entries: any[] = [];
  const violations: string[] = [];
  const noteRefusals = () =>
    violations.push(
      ...api.requests
        .splice(0)
        .filter((r) => r.refused)
        .map((r) => `refused: ${r.error?.message}`),
    );

  let killed = 0;
  let interruption: Promise<void> | undefined;
  async function keepKilling(slot: number) {
    const journal = join(folder, `${slot}.jsonl`);
    const roles = CASTS[slot % CASTS.length];
    // By role, what was cut off. The next process goes on with its key or its cursor.
    const unfinished: Record<string, unknown> = {};
    while (killed < kills) {
      if (++killed === Math.ceil(kills / 2)) interruption = midway?.();
      writeFileSync(journal, "");
      const options = { ...SETTINGS, database, url: server.url, journal, roles, conversations, unfinished };
      const child = fork(new URL("worker.mjs", import.meta.url), [JSON.stringify(options)], {
        env: {},
        execArgv: [],
      });
      const exited = once(child, "exit");
      await Promise.race([once(child, "message"), exited]);
      await sleep(randomInt(1500));
      child.kill("SIGKILL");
      if ((await exited)[1] !== "SIGKILL") violations.push("a worker ended by itself");

      for (const line of readFileSync(journal, "utf8").split("\n").slice(0, -1)) {
        const entry = JSON.parse(line);
        if (entry.started) unfinished[entry.started.role] = entry.started;
        else entries.push(entry);
        const ended = entry.accepted ?? entry.left;
        if (ended) delete unfinished[ended.role];
      }
      noteRefusals();
    }
  }

  /** Without this a reply streams in an instant, and no follower or kill would ever land inside one. */
  async function keepStalling() {
    while (killed < kills) {
      const hold = api.hold("turn", { midStream: true });
      await sleep(randomInt(400));
      hold.release();
    }
  }

  try {
    await Promise.all([keepStalling(), ...Array.from({ length: processes }, (_, slot) => keepKilling(slot))]);
    await interruption;
    const report = await audit(database, api, conversations, entries);
    noteRefusals();
    return { kills: killed, ...report, violations: [...violations, ...report.violations] };
  } finally {
    await server.close();
    rmSync(folder, { recursive: true });
  }
}

async function audit(database: string, api: FakeApi, conversations: number, entries: any[]) {
  const run = (_input: unknown, { toolUse }: any) => (entries.push({ ran: toolUse.id }), "found");
  const params = { ...SETTINGS.params, tools: SETTINGS.params.tools.map((tool) => ({ ...tool, run })) };
  const store = await openStore({ params, compaction: { auto: false }, database, client: api.client });
  const checks = new Audit(entries);
  await checks.run(store, api, database, conversations).finally(() => store.close());
  return { ...checks.counts, violations: checks.violations };
}

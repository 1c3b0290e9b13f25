import { fork } from "node:child_process";
import { randomInt } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { openStore } from "tidemark";
import { createFakeApi, type FakeApi } from "tidemark/testing";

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

/** Kills writers and compactors at random moments, then checks what they left against what they were told. */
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
    const role = slot % 3 === 2 ? "compactor" : "writer";
    for (let unfinished; killed < kills;) {
      if (++killed === Math.ceil(kills / 2)) interruption = midway?.();
      writeFileSync(journal, "");
      const options = { ...SETTINGS, database, url: server.url, journal, role, conversations, unfinished };
      const child = fork(new URL("worker.mjs", import.meta.url), [JSON.stringify(options)], {
        env: {},
        execArgv: [],
      });
      const exited = once(child, "exit");
      await Promise.race([once(child, "message"), exited]);
      await sleep(randomInt(900));
      child.kill("SIGKILL");
      if ((await exited)[1] !== "SIGKILL") violations.push("a worker ended by itself");

      for (const line of readFileSync(journal, "utf8").split("\n").slice(0, -1)) {
        const entry = JSON.parse(line);
        entries.push(entry);
        if (entry.started || entry.acknowledged) unfinished = entry.started;
      }
      noteRefusals();
    }
  }

  try {
    await Promise.all(Array.from({ length: processes }, (_, slot) => keepKilling(slot)));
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
  const keysIn = (value: unknown) =>
    [...JSON.stringify(value).matchAll(/<([\w-]{36})>/g)].map((match) => match[1]);
  const all = (field: string) => entries.flatMap((entry) => entry[field] ?? []);
  const [acknowledged, toolRuns] = [all("acknowledged"), all("ran")];
  const violations: string[] = all("unexpected");
  if (new Set(toolRuns).size < toolRuns.length) violations.push("a tool ran twice");

  const store = await openStore({ ...SETTINGS, compaction: { auto: false }, database, client: api.client });
  let [compactions, takeovers, unknownOutcomes] = [0, 0, 0];
  for (let index = 0; index < conversations; index++) {
    const chat = store.conversation(`chat-${index}`);
    api.reply("Still here.");
    await chat
      .send("Are you still there?")
      .catch((error) => violations.push(`${chat.id} cannot go on: ${error}`));

    const transcript = await chat.transcript();
    const stored = keysIn(transcript);
    const unique = new Set(stored);
    if (unique.size < stored.length) violations.push(`${chat.id} holds a message twice`);
    for (const { id, key } of acknowledged) {
      if (id === chat.id && !unique.has(key)) violations.push(`${id} lost ${key}`);
    }
    if (String(keysIn(api.expand(await chat.messages()))) !== String(stored)) {
      violations.push(`${chat.id}: the model does not see each message once`);
    }
    const ledger = await chat.compactions();
    compactions += ledger.filter(({ status }) => status === "applied").length;
    takeovers += ledger.filter(({ status }) => status === "stale").length;
    unknownOutcomes += JSON.stringify(transcript).split("outcome is unknown").length - 1;
  }
  await store.close();
  return {
    acknowledged: acknowledged.length,
    toolRuns: toolRuns.length,
    compactions,
    takeovers,
    unknownOutcomes,
    violations,
  };
}

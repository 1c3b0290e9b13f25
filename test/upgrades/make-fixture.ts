// Writes the databases of a new format, once, when it is released. Needs an empty PostgreSQL database.
// Usage: tsx test/upgrades/make-fixture.ts FOLDER POSTGRES_URL
import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { gzipSync } from "node:zlib";
import { openStore, type Store } from "tidemark";
import { createFakeApi, type FakeApi } from "tidemark/testing";
import { call, dialogue, image, system, text, tool, user } from "../support/messages.ts";
import { describeStore } from "./describe.ts";

const [folder, url] = process.argv.slice(2);

async function populate(store: Store, api: FakeApi) {
  const chat = store.conversation("full", { account: "acme", metadata: { plan: "pro", title: "潮\0" } });
  await chat.append([user([image(), text("The harbour plan")]), system("Be kind.")], {
    pin: true,
    metadata: { from: "web" },
  });
  api.reply([call()]);
  await chat.send("When is high tide? \ud83d", { key: "first" });
  await chat.compact();
  api.fail({ status: 500 });
  await chat.send("This one fails").catch(() => {});
  const { seq } = await chat.send("And low tide?");
  await chat.send("This one is rewound");
  await chat.rewind(seq);
  api.summary({ stop_reason: "refusal" });
  await chat.compact();
  await chat.compact();
  await chat.send("Thanks");
  await store.search("tide");

  api.reply([call("awaiting")]);
  await store.conversation("pending").send("Look it up", { needsApproval: () => true });
  await store
    .conversation("due", { compaction: { atTokens: 300, auto: false } })
    .append(dialogue(8, { tokens: 50 }));
  await store.conversation("deleted").send("Only my bill stays");
  await store.conversation("deleted").delete();
}

async function write(dialect: string, database: string) {
  const api = createFakeApi();
  const params = {
    model: "claude-opus-5-6",
    max_tokens: 1024,
    thinking: { type: "adaptive" as const },
    tools: [tool("lookup", () => "Noon")],
  };
  const store = await openStore({ database, client: api.client, params });
  await populate(store, api);
  writeFileSync(`${folder}/${dialect}.json`, `${JSON.stringify(await describeStore(store))}\n`, {
    flag: "wx",
  });
  await store.close();
}

mkdirSync(folder, { recursive: true });
await write("sqlite", `${folder}/sqlite.db`);
writeFileSync(`${folder}/sqlite.db.gz`, gzipSync(readFileSync(`${folder}/sqlite.db`)));
rmSync(`${folder}/sqlite.db`);

await write("postgres", url);
const dump = execFileSync("pg_dump", ["--inserts", "--no-owner", "--no-privileges", url], {
  encoding: "utf8",
});
// Backslash commands are for psql, and the test has none.
writeFileSync(`${folder}/postgres.sql.gz`, gzipSync(dump.replace(/^\\.*$/gm, "")));

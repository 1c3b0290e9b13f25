// Each calls `work({ location, cpuMicros })`, where `cpuMicros` counts all the processes of the server.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:net";
import pg from "pg";
import { postgres, sqlite } from "../../harness/databases.mjs";
import { scratchFolder } from "../../harness/scratch.mjs";
import { familyCpuMicros, statOf } from "./process-cpu.mjs";

export const withSqlite = (work) =>
  sqlite.withDatabase(({ location }) => work({ location, cpuMicros: () => 0 }));

export const withPostgres = (work) =>
  postgres.withDatabase(async ({ location }) => {
    const pid = await postmasterOf(location);
    return work({ location, cpuMicros: () => familyCpuMicros(pid) });
  });

export async function withRedis(work) {
  const port = await freePort();
  const args = ["--bind", "127.0.0.1", "--port", String(port), "--save", "", "--appendonly", "no"];
  const redis = spawn("redis-server", args, { cwd: scratchFolder(), stdio: ["ignore", "pipe", "inherit"] });
  const stop = () => redis.kill();
  process.once("exit", stop);
  await new Promise((resolve, reject) => {
    redis.stdout.on("data", (text) => text.includes("Ready to accept connections") && resolve());
    redis.once("error", reject).once("exit", () => reject(new Error("redis-server did not start.")));
  });
  try {
    return await work({ location: `redis://127.0.0.1:${port}`, cpuMicros: () => familyCpuMicros(redis.pid) });
  } finally {
    stop();
  }
}

async function postmasterOf(url) {
  const client = new pg.Client(url);
  await client.connect();
  try {
    const backend = statOf((await client.query("SELECT pg_backend_pid() AS pid")).rows[0].pid);
    if (backend?.name !== "postgres") throw new Error("PostgreSQL's processes are not on this machine.");
    return backend.parent;
  } finally {
    await client.end();
  }
}

async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

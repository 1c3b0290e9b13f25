// Calls into another process, one call at a time.
import { fork } from "node:child_process";
import { once } from "node:events";

/** Starts a module that calls `serve`. `options` are those of `fork`. */
export async function startWorker(url, options = {}) {
  const child = fork(url, [], options);
  const exited = once(child, "exit");
  async function answer() {
    const [message] = await Promise.race([once(child, "message"), exited.then(() => [])]);
    if (!message) throw new Error(`${url} exited with ${child.exitCode ?? child.signalCode}.`);
    return message.result;
  }
  await answer();
  return {
    call(job, input) {
      child.send({ job, input });
      return answer();
    },
    async stop() {
      if (child.connected) child.disconnect();
      await exited;
    },
  };
}

/** Hands `work` a new worker, and stops it whatever happens. */
export async function withWorker(url, work, options) {
  const worker = await startWorker(url, options);
  try {
    return await work(worker);
  } finally {
    await worker.stop();
  }
}

/** Answers the parent's calls, and ends when it does. A job that throws ends the process, and so the suite. */
export function serve(jobs) {
  process.once("disconnect", () => process.exit());
  process.on("message", ({ job, input }) => {
    void Promise.resolve(jobs[job](input)).then((result) => process.send({ result }));
  });
  process.send({ result: "ready" });
}

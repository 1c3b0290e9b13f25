import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { onTestFinished } from "vitest";

/**
 * Runs `body` in another Node process, with the built package. It has `openStore`, a `client` for the fake
 * API at `url`, the `database`, and `say` to answer with.
 */
export function runChild(
  body: string,
  { database, url = "http://127.0.0.1:9" }: { database: string | undefined; url?: string },
) {
  const script = `
    import Anthropic from "@anthropic-ai/sdk";
    import { openStore } from "tidemark";
    const client = new Anthropic({ apiKey: "dummy-key", baseURL: ${JSON.stringify(url)}, maxRetries: 0 });
    const database = ${JSON.stringify(database)};
    const say = (value) => console.log(JSON.stringify(value));
    const go = () => (say("ready"), new Promise((resolve) => process.stdin.on("end", resolve).resume()));
    ${body}`;
  const child = spawn(process.execPath, ["--input-type=module", "-e", script], {
    env: {},
    stdio: ["pipe", "pipe", "inherit"],
  });
  const exited = once(child, "exit");
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  const kill = async () => {
    child.kill("SIGKILL");
    await exited;
  };
  onTestFinished(kill);
  return {
    kill,
    /** Lets the child past its `await go()`. */
    go: () => child.stdin.end(),
    async heard() {
      const { done, value } = await lines.next();
      if (done) throw new Error(`The child ended with ${String(await exited)} and said nothing.`);
      return JSON.parse(value);
    },
  };
}

/** Starts several children, lets them past `await go()` together, and answers what each then says. */
export async function race(
  count: number,
  body: (index: number) => string,
  where: Parameters<typeof runChild>[1],
) {
  const children = Array.from({ length: count }, (_, index) => runChild(body(index), where));
  for (const child of children) await child.heard();
  for (const child of children) child.go();
  return Promise.all(children.map((child) => child.heard()));
}

import type { Conversation } from "tidemark";
import { gate, tool } from "./messages.ts";
import { advanceClock, MINUTE } from "./clock.ts";
import type { Rig } from "./setup.ts";

/** Starts a turn that never gets its reply and whose lease runs out, as when its process is killed. */
export async function crash({ api, open }: Rig, input: any, options?: any) {
  const hold = api.hold("turn");
  // A lease this long is never renewed within a test.
  const store = await open({ leaseMs: MINUTE });
  store
    .conversation("chat")
    .send(input, options)
    .catch(() => {});
  await hold.reached;
  advanceClock(2 * MINUTE);
}

/** A tool that runs until the test lets it finish. */
export function slowTool(name = "lookup") {
  const [started, finished] = [gate<any>(), gate()];
  const runs: string[] = [];
  const run = async (_input: unknown, context: any) => {
    runs.push(context.toolUse.id);
    started.open(context);
    await finished.opened;
    return "found";
  };
  return { tool: tool(name, run), started: started.opened, finish: finished.open, runs };
}

export async function statuses(chat: Conversation) {
  return (await chat.turns()).map(({ status }) => status);
}

/** Starts a turn, and stops it before any of its reply has come. */
export async function stop({ api, chat }: Rig, input: any, options?: any) {
  const hold = api.hold("turn");
  const outcome = chat.send(input, options).catch((error) => error);
  await hold.reached;
  await chat.cancel();
  return outcome;
}

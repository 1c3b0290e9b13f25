import { expect } from "vitest";
import { advanceClock, MINUTE } from "../support/clock.ts";
import { blockTypes, markers } from "../support/messages.ts";
import { betweenTurns, leavingNoTrace, pick, releaseSummary, releaseTurn, type Action } from "./action.ts";
import type { Side, World } from "./world.ts";
import { cancelQueue } from "./durable-turns.ts";

/** Makes the model forget what follows a seq, and returns a function that makes it remember again. */
async function forgetAfter(world: World, side: Side, seq: number) {
  const { said, pruned, toolRuns, instructions } = world;
  const dropped = await world.chat(side).transcript({ after: seq });
  world.said = seq === 0 ? [] : said.slice(0, said.length - markers(dropped).length);
  world.pruned = Math.min(pruned, world.said.length);
  // A call whose result is gone is pending again, and approving it again is then meant.
  world.toolRuns = toolRuns.filter((id) => !JSON.stringify(dropped).includes(`"tool_use_id":"${id}"`));
  world.instructions = new Map([...instructions].filter(([, at]) => at <= seq));
  return () => void Object.assign(world, { said, pruned, toolRuns, instructions });
}

/** Going back may need rows that were pruned. Then nothing changes. */
async function unlessPruned(world: World, side: Side, seq: number, goBack: () => Promise<unknown>) {
  const remember = await forgetAfter(world, side, seq);
  try {
    await goBack();
    return true;
  } catch (error: any) {
    if (error.code !== "pruned" || !world.hasPruned) throw error;
    remember();
    return false;
  }
}

async function pickSeq(world: World, side: Side, choice: number) {
  const transcript = await world.chat(side).transcript();
  return (
    transcript.slice(0, choice % 3 ? -(choice % 7) - 1 : choice % (transcript.length + 1)).at(-1)?.seq ?? 0
  );
}

export const undo: Action = async (world, side) => {
  await releaseTurn(world, side, 0);
  const { watermark, seq } = await world.chat(side).status();
  if (watermark > 0) await unlessPruned(world, side, seq, () => world.chat(side).undoCompaction());
};

export const rewind: Action = async (world, side, choice) => {
  await releaseTurn(world, side, 0);
  if (!(await world.chat(side).status()).exists) return;
  const seq = await pickSeq(world, side, choice);
  await unlessPruned(world, side, seq, () => world.chat(side).rewind(seq));
};

/** The rest of the run goes on in the copy. */
export const fork: Action = async (world, side, choice) => {
  await releaseTurn(world, side, 0);
  await releaseSummary(world, side, 0);
  const [source, id] = [world.chat(side), `copy-${world.newMarker()}`];
  if (!(await source.status()).exists) return;
  const atSeq = await pickSeq(world, side, choice);
  if (choice % 4 === 0) await world.stores[side].conversation(id).import(source.export());
  else if (!(await unlessPruned(world, side, atSeq, () => source.fork(id, { atSeq })))) return;
  await (choice % 2 ? source.delete() : cancelQueue(world, side));
  if (choice % 4 !== 0) world.queue = [];
  world.id = id;
  world.seenByReply.clear();
};

export const prune: Action = async (world, side) => {
  advanceClock(1);
  await world.stores[side].prune({ archivedMs: 0 });
  const chat = world.chat(side);
  const live = await chat.transcript({ after: (await chat.status()).watermark });
  world.pruned = world.said.length - markers(live).length;
  world.hasPruned = true;
  world.seenByReply.clear();
};

/** What to replace, and with what: an edit, a regeneration, or another decision on a call. */
async function pickEdit(world: World, side: Side, choice: number) {
  const transcript = await world.chat(side).transcript();
  const edits = transcript.flatMap(({ seq, message }, index): any[] => {
    const before = transcript[index - 1]?.message;
    if (message.role === "user" && typeof message.content === "string") return [{ seq, hasInput: true }];
    if (message.role === "assistant" && before?.role === "user") return [{ seq, hasInput: false }];
    const id = (message.content as any)?.[0]?.tool_use_id;
    const isOnlyCall = before && blockTypes([before]).filter((type) => type === "tool_use").length === 1;
    if (message.role !== "user" || !id || !isOnlyCall) return [];
    return [true, { deny: "no" }].map((decision) => ({
      seq,
      hasInput: false,
      decisions: { [id]: decision },
    }));
  });
  if (world.pruned > 0 && choice % 5 === 0) return { seq: 1, hasInput: true };
  return edits.at(-1 - (choice % 9));
}

export const edit: Action = async (world, side, choice) => {
  await betweenTurns(world, side);
  const target = await pickEdit(world, side, choice);
  if (!target) return;
  const chat = world.chat(side);
  const { api } = world.rig;
  const runsTool = Object.values(target.decisions ?? {}).includes(true);
  const mayNeedPruned =
    world.hasPruned && target.seq > 1 && target.seq <= (await chat.status()).watermark + 1;
  // A request is held only where it is sure to come.
  const endings = [
    "reply",
    "error",
    "refusal",
    ...(world.tight || mayNeedPruned ? [] : ["stop", "kill", "kill and retry"]),
  ];
  const ending = pick(endings, Math.floor(choice / 9));

  let remember!: () => void;
  let stands = runsTool || ending === "reply" || (ending === "stop" && target.hasInput);
  const turn = async () => {
    remember = await forgetAfter(world, side, target.seq - 1);
    const input = target.hasInput ? world.say() : undefined;
    const options = {
      replaceFrom: target.seq,
      decisions: target.decisions,
      key: `edit-${world.newMarker()}`,
    };
    const send = (handle = chat) => handle.send(input, options).catch((error) => error);
    const hold = endings.indexOf(ending) > 2 ? api.hold("turn") : undefined;
    if (ending === "error" || ending === "kill and retry") world.script = [() => ({ status: 500 })];
    if (ending === "refusal") world.script = [() => ({ content: "no", stop_reason: "refusal" })];

    const outcome = send();
    const early = await Promise.race([outcome, ...(hold ? [hold.reached] : [])]);
    if (early.code === "pruned" && mayNeedPruned) {
      world.script = [];
      return void (stands = false);
    }
    if (ending === "stop") await chat.cancel();
    else if (hold) {
      advanceClock(10 * MINUTE);
      if (world.summary) world.summary.expired = true;
      const other = world.chat(side ? 0 : 1);
      if (ending === "kill") await other.rewind(1_000_000);
      else expect(await send(other)).toMatchObject({ status: 500 });
    }
    const expected = {
      reply: { stop_reason: "end_turn" },
      error: { status: 500 },
      refusal: { stop_reason: "refusal" },
      stop: { code: "cancelled" },
    };
    expect(await outcome).toMatchObject(expected[ending] ?? { code: "lease_lost" });
  };
  await (stands ? turn() : leavingNoTrace(world, side, turn));
  if (!stands) remember();
};

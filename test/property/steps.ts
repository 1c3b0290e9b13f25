import fc from "fast-check";
import { expect } from "vitest";
import { advanceClock, MINUTE } from "../support/clock.ts";
import { assistant, call, markers, result, system, text, user } from "../support/messages.ts";
import type { Side, World } from "./world.ts";

/** One thing that can happen. `choice` picks among its variants. */
type Action = (world: World, side: Side, choice: number) => Promise<unknown>;

const pick = <T>(options: T[], choice: number) => options[choice % options.length];

/** Most writes wait for a running turn, so the one that is held must end first. */
async function betweenTurns(world: World, side: Side) {
  await releaseTurn(world, side, 0);
  const pending = await world.chat(side).pending();
  if (pending.length > 0) {
    await world.chat(side).append(user(pending.map(({ id }) => result(id, world.say()))));
  }
}

const send: Action = async (world, side, choice) => {
  await betweenTurns(world, side);
  const round =
    (...names: string[]) =>
    () => [text(world.say()), ...names.map((name) => call(undefined, name))];
  const id = `srvtoolu_${world.newMarker()}`;
  const pause = () => ({
    content: [text(world.say()), { type: "server_tool_use", id, name: "web_search", input: {} }],
    stop_reason: "pause_turn",
  });
  const found = () => [{ type: "web_search_tool_result", tool_use_id: id, content: [] }, text(world.say())];
  world.script = pick<(() => any)[]>(
    [
      [],
      [],
      [round("lookup")],
      [round("lookup", "lookup"), round("lookup"), round("lookup"), round("lookup")],
      [round("lookup", "refund")],
      [() => []],
      [round("lookup"), () => []],
      [() => ({ content: [text(world.say()), call()], stop_reason: "max_tokens" })],
      [pause, found],
    ],
    choice,
  );
  const { seq } = await world
    .chat(side)
    .send(world.say(), { needsApproval: ({ name }) => name === "refund", pin: choice === 0 && !world.tight });
  expect(world.script).toEqual([]);
  world.seenByReply.set(seq, world.lastSeen);
};

const failingSend: Action = async (world, side, choice) => {
  await betweenTurns(world, side);
  const input = world.newMarker();
  const failure = pick<any>(
    [{ status: 529 }, { status: "disconnect" }, { status: 400 }, { content: "no", stop_reason: "refusal" }],
    choice,
  );
  const afterReply = choice % 3 === 0;
  world.script = afterReply ? [() => [call()], () => failure] : [() => failure];
  const outcome = await world
    .chat(side)
    .send(world.say(input))
    .catch((error) => error);
  expect(outcome.stop_reason === "refusal" || outcome.name.endsWith("Error")).toBe(true);
  expect(outcome.name).not.toBe("TidemarkError");
  if (!afterReply) world.unsay(input);
};

const decide: Action = async (world, side, choice) => {
  await releaseTurn(world, side, 0);
  const pending = await world.chat(side).pending();
  const decisions = Object.fromEntries(
    pending.map(({ id }) => [id, choice % 2 ? (true as const) : { deny: "no" }]),
  );
  await world
    .chat(side)
    .send(undefined, { decisions })
    .catch((error) => expect(error.code).toBe("nothing_to_send"));
};

const append: Action = async (world, side, choice) => {
  await betweenTurns(world, side);
  const messages = pick<() => any[]>(
    [
      () => [user(world.say())],
      () => [user(world.say()), assistant(world.say())],
      () => [user(world.say()), assistant([call(`call_${world.newMarker()}`)])],
      () => [system("For now.", { clear_at: "next_user_message" })],
      () => [{ role: "system", output_config: { effort: "low" } }],
    ],
    choice,
  );
  await world.chat(side).append(messages());
};

const instruct: Action = async (world, side) => {
  await betweenTurns(world, side);
  const rule = `Rule ${world.newMarker()}.`;
  world.instructions.set(rule, (await world.chat(side).append(system(rule))).seq);
};

const ownLoop: Action = async (world, side, choice) => {
  await betweenTurns(world, side);
  const chat = world.chat(side);
  await chat.append(user(world.say()));
  await world.idle();
  const reply = await world.rig.api.client.beta.messages.create(await chat.buildRequest()).catch((error) => {
    if (!world.tight || !error.message.includes("too long")) throw error;
  });
  if (choice % 2) await chat.compact({ keepTurns: choice % 3 });
  if (reply) await chat.append(reply);
};

const changeSettings: Action = async (world, _side, choice) => {
  world.systemPrompt = pick(["Be brief.", "Be thorough."], choice);
};

const compact: Action = async (world, side, choice) => {
  // An undo may have voided the held claim, and a batch that claimed since is there to be overtaken.
  const ledger = await world.chat(side).compactions();
  const isClaimed = ledger.some(({ status, trigger }) => status === "running" && trigger !== "sweep");
  const wasHeld = world.summary && !world.summary.expired && isClaimed;
  const outcome = await world.chat(side).compact({ keepTurns: choice % 3 });
  if (wasHeld) expect(outcome, "one compaction at a time").toEqual({ status: "skipped", reason: "running" });
  else expect(["applied", "skipped"]).toContain(outcome.status);
};

const holdSummary: Action = async (world, side, choice) => {
  const chat = world.chat(side);
  const keepTurns = choice % 3;
  if (
    world.tight ||
    world.summary ||
    (await chat.compact({ keepTurns, dryRun: true })).status !== "dry_run"
  ) {
    return;
  }
  const hold = world.rig.api.hold("summary");
  world.summary = { hold, done: chat.compact({ keepTurns }).catch((error) => error) };
  expect((await hold.reached).refused, "a summary request is valid").toBe(false);
};

const releaseSummary: Action = async (world, side, choice) => {
  if (!world.summary) return;
  const { hold, done } = world.summary;
  world.summary = undefined;
  const before = await world.chat(side).status();
  const fails = choice % 4 === 3;
  if (choice % 8 === 3) world.rig.api.summary({ stop_reason: "refusal" });
  else if (fails) world.rig.api.fail({ status: 400 }, { kind: "summary" });
  hold.release();
  const { status } = await done;
  const after = await world.chat(side).status();
  if (fails || status === "stale") {
    expect(after.watermark, "only a summary under a held claim swaps").toBe(before.watermark);
  }
  if (status === "no_summary") expect(after.backoffUntil, "a paid failure backs off").not.toBeNull();
};

const holdTurn: Action = async (world, side) => {
  await betweenTurns(world, side);
  if (world.tight) return;
  const [input, reply] = [world.newMarker(), world.newMarker()];
  const hold = world.rig.api.hold("turn");
  world.turn = {
    hold,
    input,
    reply,
    done: world
      .chat(side)
      .send(world.say(input))
      .catch((error) => error),
  };
  expect((await hold.reached).refused, "a turn's request is valid").toBe(false);
};

const releaseTurn: Action = async (world, side, choice) => {
  if (!world.turn) return;
  const { hold, done, input, reply, expired } = world.turn;
  world.turn = undefined;
  // Taken over, the turn is as good as a crashed one: its input stays, and its reply goes nowhere.
  const isReplaced = expired && choice % 2 === 0;
  if (isReplaced) await world.chat(side).append(user(world.say()));
  const fails = !expired && choice % 4 === 1;
  if (fails) world.rig.api.fail({ status: 500 }, { kind: "turn" });
  else world.rig.api.reply(isReplaced ? `#${reply}` : world.say(reply));
  hold.release();
  const outcome = await done;
  if (fails) world.unsay(input);
  expect(outcome).toMatchObject(
    isReplaced ? { code: "lease_lost" } : fails ? { status: 500 } : { stop_reason: "end_turn" },
  );
  // A turn that noticed its loss hung up first, which leaves its scripted reply for someone else.
  if (isReplaced && (await hold.reached).status === undefined) {
    await world.rig.api.client.messages.create({
      model: "claude-opus-5-6",
      max_tokens: 1,
      messages: [user("-")],
    });
  }
};

const expireLeases: Action = async (world) => {
  advanceClock(10 * MINUTE);
  for (const held of [world.summary, world.turn]) if (held) held.expired = true;
};

const reopen: Action = async (world, side) => {
  // A store with a call in flight is left behind, as a stalled process would be.
  if (!world.summary && !world.turn) await world.stores[side].close();
  world.stores[side] = await world.rig.open();
};

const undo: Action = async (world, side) => {
  await releaseTurn(world, side, 0);
  if ((await world.chat(side).status()).watermark > 0) await world.chat(side).undoCompaction();
};

/** Picks a seq, and makes the model forget what follows it. */
async function forgetAfter(world: World, side: Side, choice: number) {
  const transcript = await world.chat(side).transcript();
  const kept = transcript.slice(0, choice % 3 ? -(choice % 7) - 1 : choice % (transcript.length + 1));
  const seq = kept.at(-1)?.seq ?? 0;
  world.said = markers(kept);
  // A call whose result is gone is pending again, and approving it again is then meant.
  world.toolRuns = world.toolRuns.filter((id) => JSON.stringify(kept).includes(`"tool_use_id":"${id}"`));
  for (const [rule, at] of world.instructions) if (at > seq) world.instructions.delete(rule);
  return { seq };
}

const rewind: Action = async (world, side, choice) => {
  await releaseTurn(world, side, 0);
  if ((await world.chat(side).status()).exists) {
    await world.chat(side).rewind((await forgetAfter(world, side, choice)).seq);
  }
};

const edit: Action = async (world, side, choice) => {
  await betweenTurns(world, side);
  const inputs = (await world.chat(side).transcript()).filter(
    ({ message }) => message.role === "user" && typeof message.content === "string",
  );
  const target = inputs.at(-1 - (choice % 4));
  if (!target) return;
  const before = { said: world.said, instructions: new Map(world.instructions) };
  world.said = world.said.slice(0, world.said.indexOf(markers(target.message)[0]));
  for (const [rule, at] of world.instructions) if (at > target.seq) world.instructions.delete(rule);
  const fails = choice % 3 === 0;
  if (fails) world.script = [() => ({ status: 500 })];
  const outcome = await world
    .chat(side)
    .send(world.say(), { replaceFrom: target.seq })
    .catch((error) => error);
  expect(outcome).toMatchObject(fails ? { status: 500 } : { stop_reason: "end_turn" });
  if (fails) Object.assign(world, before);
};

/** The rest of the run goes on in the copy. */
const fork: Action = async (world, side, choice) => {
  await releaseTurn(world, side, 0);
  await releaseSummary(world, side, 0);
  const [source, id] = [world.chat(side), `copy-${world.newMarker()}`];
  if (!(await source.status()).exists) return;
  if (choice % 4 === 0) await world.stores[side].conversation(id).import(source.export());
  else await source.fork(id, { atSeq: (await forgetAfter(world, side, choice)).seq });
  if (choice % 2) await source.delete();
  world.id = id;
  world.seenByReply.clear();
};

const sweep: Action = async (world, side, choice) => {
  const report = await world.stores[side].sweep({
    minTokens: choice % 2 ? 300 : undefined,
    batch: choice % 3 === 0,
  });
  expect(report.failed + report.noSummary).toBe(0);
  if (choice % 4 === 0) for (const batch of world.rig.api.batches.splice(0)) await batch.end();
};

const explain: Action = async (world, side, choice) => {
  const [seq, seen] = pick([...world.seenByReply], choice) ?? [];
  if (seq === undefined) return;
  const { compaction, messages } = await world.chat(side).explain(seq);
  expect(markers(messages), "explain lists the rows that were sent").toEqual(seen!.verbatim);
  expect(compaction?.summary).toBe(seen!.summary);
};

const WEIGHTED: [Record<string, Action>, number][] = [
  [{ send }, 6],
  [{ append, holdSummary, releaseSummary }, 3],
  [{ compact, holdTurn, releaseTurn, failingSend, decide, ownLoop }, 2],
  [{ instruct, changeSettings, expireLeases, reopen, undo, rewind, edit, fork, sweep, explain }, 1],
];

export const ACTIONS: Record<string, Action> = Object.assign({}, ...WEIGHTED.map(([actions]) => actions));

export const step = fc.tuple(
  fc.oneof(
    ...WEIGHTED.flatMap(([actions, weight]) =>
      Object.keys(actions).map((name) => ({ arbitrary: fc.constant(name), weight })),
    ),
  ),
  fc.constantFrom<Side>(0, 1),
  fc.noBias(fc.nat(71)),
);

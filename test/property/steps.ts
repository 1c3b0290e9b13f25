import fc from "fast-check";
import { expect } from "vitest";
import { advanceClock, MINUTE } from "../support/clock.ts";
import { CALLS } from "../support/handle-calls.ts";
import { assistant, call, markers, system, text, user } from "../support/messages.ts";
import { betweenTurns, leavingNoTrace, pick, releaseSummary, releaseTurn, type Action } from "./action.ts";
import { edit, fork, prune, rewind, undo } from "./going-back.ts";
import { plant, poisonBlock, poisonParam } from "./poison.ts";
import type { Side } from "./world.ts";
import { enqueue, replay, resume, steer, takeBack, work } from "./durable-turns.ts";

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
    [{ status: 529 }, { status: "disconnect" }, { status: 401 }, { content: "no", stop_reason: "refusal" }],
    choice,
  );
  const afterReply = choice % 3 === 0;
  world.script = afterReply ? [() => [call()], () => failure] : [() => failure];
  const turn = async () => {
    const outcome = await world
      .chat(side)
      .send(world.say(input))
      .catch((error) => error);
    expect(outcome.stop_reason === "refusal" || outcome.name.endsWith("Error")).toBe(true);
    expect(outcome.name).not.toBe("TidemarkError");
  };
  if (afterReply) return turn();
  await leavingNoTrace(world, side, turn);
  world.unsay(input);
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

const expireLeases: Action = async (world) => {
  advanceClock(10 * MINUTE);
  for (const held of [world.summary, world.turn]) if (held) held.expired = true;
};

const reopen: Action = async (world, side) => {
  // A store with a call in flight is left behind, as a stalled process would be.
  if (world.summary || world.turn) world.leftBehind.push(world.stores[side]);
  else await world.stores[side].close();
  world.stores[side] = await world.rig.open();
};

const intrude: Action = async (world, side, choice) => {
  if (!(await world.chat(side).status()).exists) return;
  const [name, attempt] = pick(Object.entries(CALLS), choice);
  const intruder = world.stores[side].conversation(world.id, { account: "intruder" });
  await expect(attempt(intruder), `${name} reaches only its own account`).rejects.toMatchObject({
    code: "account_mismatch",
  });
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
  [{ compact, holdTurn, releaseTurn, failingSend, decide, ownLoop, edit }, 2],
  [{ instruct, changeSettings, expireLeases, reopen, undo, rewind, fork, sweep, explain, prune, intrude }, 1],
  [{ enqueue, work }, 2],
  [{ takeBack, steer, resume, replay }, 1],
  [{ plant, poisonBlock, poisonParam }, 1],
];

export const ACTIONS: Record<string, Action> = Object.assign({}, ...WEIGHTED.map(([actions]) => actions));

export const step = fc.tuple(
  fc.oneof(
    ...WEIGHTED.flatMap(([actions, weight]) =>
      Object.keys(actions).map((name) => ({ arbitrary: fc.constant(name), weight })),
    ),
  ),
  fc.constantFrom<Side>(0, 1),
  fc.noBias(fc.nat(2519)),
);

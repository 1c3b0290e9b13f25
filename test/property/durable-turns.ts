import { expect } from "vitest";
import { advanceClock, MINUTE } from "../support/clock.ts";
import { call, gate, markers, text } from "../support/messages.ts";
import { Screen, storedMessages } from "../support/screen.ts";
import { betweenTurns, pick, releaseTurn, type Action } from "./action.ts";
import type { Side, World } from "./world.ts";

const otherThan = (side: Side): Side => (side ? 0 : 1);

export const enqueue: Action = async (world, side, choice) => {
  const { turnRunning, turnInterrupted, pendingCalls } = await world.chat(side).status();
  const marker = world.newMarker();
  const options = { key: `queued-${marker}`, reply: choice % 4 !== 0 };
  const { turnId } = await world.chat(side).enqueue(world.textOf(marker), options);
  if (choice % 3 === 0) {
    expect(await world.chat(otherThan(side)).enqueue(world.textOf(marker), options)).toEqual({ turnId });
  }
  const mustWait =
    options.reply || world.queue.length > 0 || turnRunning || turnInterrupted || pendingCalls > 0;
  if (mustWait) world.queue.push({ marker, turnId, reply: options.reply });
  else world.say(marker);
};

export const takeBack: Action = async (world, side, choice) => {
  const [queued] = world.queue.splice(choice % (world.queue.length || 1), 1);
  if (queued) expect(await world.chat(side).cancel({ turnId: queued.turnId })).toBe(true);
};

/** Two workers race for the queue. Each input is answered once, in order, or has failed visibly. */
export const work: Action = async (world, side, choice) => {
  await releaseTurn(world, side, 0);
  const isHeld = (await world.chat(side).pending()).length > 0;
  const taken = isHeld ? [] : world.queue.splice(0);
  const failing =
    choice % 4 === 1
      ? pick(
          taken.filter(({ reply }) => reply),
          choice,
        )
      : undefined;

  // The model runs ahead of the workers, up to the input of the next request.
  const left = [...taken];
  const sayNext = () => {
    for (let next; (next = left.shift());) {
      world.say(next.marker);
      if (next.reply) return;
    }
  };
  sayNext();
  world.script = taken
    .filter(({ reply }) => reply)
    .map((queued) => () => {
      if (queued === failing) world.unsay(queued.marker);
      const answer = queued === failing ? { status: 500 } : world.say();
      sayNext();
      return answer;
    });
  const sides: Side[] = choice % 2 ? [0, 1] : [side];
  await Promise.all(
    sides.map((each) => world.stores[each].workOnce({ conversation: () => world.chat(each) })),
  );

  expect(world.script).toEqual([]);
  for (const queued of taken) {
    const [{ status, attempts }] = await world.chat(side).turns({ id: queued.turnId });
    expect([status, attempts]).toEqual([queued === failing ? "failed" : "done", 1]);
  }
};

export const steer: Action = async (world, side, choice) => {
  await betweenTurns(world, side);
  const [inTool, steered] = [gate(), gate()];
  const isLate = choice % 3 === 0 && !world.tight;
  const hold = isLate ? world.rig.api.hold("turn") : undefined;
  const inputs = Array.from({ length: 1 + (choice % 2) }, () => world.newMarker());
  const sayInputs = () => inputs.forEach((marker) => world.say(marker));
  const fails = !isLate && choice % 5 === 0;
  if (isLate) world.script = [() => [world.say(), sayInputs()][0]];
  else {
    world.insideTool = () => (sayInputs(), inTool.open(), steered.opened);
    world.script = [() => [text(world.say()), call()], ...(fails ? [() => ({ status: 500 })] : [])];
  }
  const turn = world
    .chat(side)
    .send(world.say())
    .catch((error) => error);
  await (hold?.reached ?? inTool.opened);

  const streams = [];
  for (const [index, marker] of inputs.entries()) {
    streams.push(
      world.chat(pick([0, 1], choice + index)).stream(world.textOf(marker), { whenBusy: "steer" }),
    );
    await streams.at(-1)!.started();
  }
  hold?.release();
  steered.open();
  const outcome = await turn;
  expect(outcome).toMatchObject(fails ? { status: 500 } : { stop_reason: "end_turn" });
  for (const stream of streams) {
    const reply = await stream.finalMessage();
    expect(markers(reply), "a steering message gets the reply that follows it").toEqual(world.said.slice(-1));
    expect(reply.turnId === outcome.turnId).toBe(!isLate && !fails);
  }
};

/** A process stalls in its request. A worker finishes its turn, and a follower sees just what is stored. */
export const resume: Action = async (world, side, choice) => {
  await betweenTurns(world, side);
  if (world.tight || world.queue.length > 0) return;
  const other = otherThan(side);
  const hold = world.rig.api.hold("turn");
  const stalled = world
    .chat(side)
    .send(world.say())
    .catch((error) => error);
  await hold.reached;
  const screen = new Screen();
  const followed = screen.watch(await world.chat(other).follow());
  // Past the lease, but not for so long that the follower gives up.
  advanceClock(MINUTE / 2);
  if (world.summary) world.summary.expired = true;
  if (choice % 2) world.script = [() => [text(world.say()), call()]];

  const report = await world.stores[other].workOnce({ conversation: () => world.chat(other) });
  expect(report).toEqual({ finished: 1, failed: 0, resumed: 1 });
  expect([await followed, await stalled]).toMatchObject([undefined, { code: "lease_lost" }]);
  expect(screen.messages).toEqual(await storedMessages(world.chat(side), screen.events[0].turnId));
};

/** Whatever has happened to a finished turn's rows since, following it from any cursor gives what is left of it. */
export const replay: Action = async (world, side, choice) => {
  const chat = world.chat(side);
  const turn = pick(
    (await chat.turns()).filter(({ status }) => status === "done"),
    choice,
  );
  if (!turn) return;
  const [whole, resumed] = [new Screen(), new Screen()];
  expect(await whole.watch(await chat.follow({ turnId: turn.id }))).toBeUndefined();
  const rows = (await chat.transcript({ include: ["rewound"] })).filter(({ turnId }) => turnId === turn.id);
  expect(whole.messages).toEqual(rows.map(({ seq, message }) => ({ seq, ...message })));
  if (rows.length === 0) return;

  for (const event of whole.events.slice(0, 1 + (choice % whole.events.length))) resumed.add(event);
  await resumed.watch(await world.chat(otherThan(side)).follow({ after: resumed.cursor }));
  expect(resumed.events).toEqual(whole.events);
};

/** A fork leaves the queue behind, and an import copies it. Either way, the source's must not run. */
export async function cancelQueue(world: World, side: Side) {
  for (const { turnId } of world.queue) await world.chat(side).cancel({ turnId });
}

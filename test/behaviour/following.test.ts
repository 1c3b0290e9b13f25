import { expect, test } from "vitest";
import { advanceClock, MINUTE } from "../support/clock.ts";
import { call, dialogue, text, tool } from "../support/messages.ts";
import { Screen, screenOf, storedMessages } from "../support/screen.ts";
import { setup, THINKING, type Rig } from "../support/setup.ts";
import { crash, slowTool } from "../support/turns.ts";
import { collect } from "../support/handle-calls.ts";

const eventRows = async ({ sql }: Rig) => (await sql("select up_to from tidemark_stream_events")).length;

/** A turn that is held after its first words, and a screen in another store that has them. */
async function followedMidReply(rig: Rig, options?: any) {
  const hold = rig.api.hold("turn", { midStream: true });
  rig.api.reply("One two three four five six.");
  const runner = await rig.open({ leaseMs: MINUTE });
  const stream = runner.conversation("chat").stream("Count", options);
  const outcome = stream.finalMessage().catch((error) => error);
  await hold.reached;
  const screen = new Screen();
  const ended = screen.watch(await rig.chat.follow());
  await expect.poll(() => screen.unfinished).not.toBe("");
  return { hold, runner, stream, outcome, screen, ended };
}

test("a follower gets a reply while it streams, and nothing is written before or kept after", async () => {
  const rig = await setup();
  expect(await rig.chat.follow()).toBeNull();
  const { hold, screen, ended } = await followedMidReply(rig);
  expect(await eventRows(rig)).toBeGreaterThan(0);
  hold.release();
  expect(await ended).toBeUndefined();
  expect(screen.messages).toEqual(await storedMessages(rig.chat));
  expect(screen.ofType("restart")).toEqual([]);
  expect(await eventRows(rig)).toBe(0);
  expect(await rig.chat.follow()).toBeNull();

  const unfollowed = rig.api.hold("turn", { midStream: true });
  const stream = rig.chat.stream("Again");
  await unfollowed.reached;
  await new Promise((resolve) => setTimeout(resolve, 400));
  expect(await eventRows(rig)).toBe(0);
  unfollowed.release();
  await stream.finalMessage();
});

test("many followers go through a tool loop, its progress and a swap, and one that never reads holds up nothing", async () => {
  const { store, open, api } = await setup();
  const slow = slowTool();
  const chat = store.conversation("chat", { params: { tools: [slow.tool] } });
  await chat.append(dialogue(4, { tokens: 200 }));
  api.reply([text("Looking."), call()], [call()], "Found it.");
  const turn = chat.send("Go");
  const { progress } = await slow.started;
  progress("before");

  const other = (await open()).conversation("chat");
  const screens = Array.from({ length: 20 }, () => new Screen());
  const ends = screens.map(async (screen) => screen.watch(await other.follow()));
  const sleeper = (await other.follow())!.events();
  const first = await sleeper.next();
  await expect.poll(() => screens.every((screen) => screen.ofType("tool_progress").length === 1)).toBe(true);
  expect((await other.compact()).status).toBe("applied");
  slow.finish();
  const { turnId } = await turn;

  const stored = await storedMessages(chat, turnId!);
  expect(await Promise.all(ends)).toEqual(screens.map(() => undefined));
  for (const screen of screens) expect(screen.messages).toEqual(stored);
  const late = new Screen();
  late.add(first.value);
  await late.watch({ events: () => sleeper });
  expect(late.messages).toEqual(stored);
});

test("every cursor of a live stream goes on exactly, with no restart, from the stored rows", async () => {
  const { store, api } = await setup({ params: THINKING });
  const chat = store.conversation("chat", {
    params: { tools: [tool("lookup", () => "found"), tool("refund", () => "ok")] },
    needsApproval: ({ name }) => name === "refund",
  });
  api.reply(
    [
      { type: "thinking", thinking: "Let me  think." },
      text("a  b \n\n 🌊 c "),
      call("t1", "lookup", { q: "x  y", n: [1, 2] }),
      call("t2"),
    ],
    [text("Refunding."), call("t3", "refund"), call("t4", "refund")],
  );
  const { events } = await screenOf(chat.stream("Go"));
  const stored = await storedMessages(chat);
  for (const [index, { cursor }] of events.entries()) {
    const screen = new Screen();
    for (const event of events.slice(0, index + 1)) screen.add(event);
    expect(await screen.watch(await chat.follow({ after: cursor }))).toBeUndefined();
    expect(screen.messages, `after event ${index}`).toEqual(stored);
    expect([screen.ofType("restart").length, screen.ofType("approval_required").length]).toEqual([0, 2]);
  }
});

test("a cursor from the turn's own stream goes on in another process, while the reply streams", async () => {
  const rig = await setup();
  const { hold, stream } = await followedMidReply(rig);
  const screen = new Screen();
  for await (const event of stream.events()) {
    screen.add(event);
    if (screen.unfinished) break;
  }
  const ended = screen.watch(await rig.chat.follow({ after: screen.cursor }));
  await new Promise((resolve) => setTimeout(resolve, 150));
  hold.release();
  await ended;
  expect(screen.messages).toEqual(await storedMessages(rig.chat));
});

test("after a takeover a follower drops the unfinished reply, and ends with what is stored", async () => {
  const rig = await setup();
  const { screen, ended } = await followedMidReply(rig);
  const { cursor } = screen;
  const plain = (await rig.chat.follow({ after: screen.events[0].cursor }))![Symbol.asyncIterator]();
  await plain.next();
  advanceClock(MINUTE + 1000);
  rig.api.reply("Something else.");
  expect(await rig.store.workOnce()).toEqual({ finished: 1, failed: 0, resumed: 1 });
  expect(await ended).toBeUndefined();
  expect(screen.ofType("restart")).toHaveLength(1);
  await expect(collect(plain), "the plain iterator shows no text twice").rejects.toMatchObject({
    code: "interrupted",
  });
  expect(screen.messages).toEqual(await storedMessages(rig.chat));
  expect((await screenOf(await rig.chat.follow({ after: cursor }))).events[0].type).toBe("restart");
  expect(await eventRows(rig)).toBe(0);
});

test.each([
  ["a sweep", ({ store }: Rig) => store.sweep()],
  ["a prune", ({ store }: Rig) => store.prune({ archivedMs: MINUTE })],
  ["the next turn", ({ chat }: Rig) => chat.send("Hello?")],
  ["a delete", ({ chat }: Rig) => chat.delete()],
])("what a dead process had streamed goes with %s, and its follower is told", async (_, cleanUp) => {
  const rig = await setup();
  const { ended } = await followedMidReply(rig);
  advanceClock(10 * MINUTE);
  expect(await rig.chat.follow()).toBeNull();
  expect(await ended).toMatchObject({ code: "interrupted" });
  await cleanUp(rig);
  expect(await eventRows(rig)).toBe(0);
});

test("a follower hears how the turn ended", async () => {
  const rig = await setup();
  const stopped = await followedMidReply(rig);
  await rig.chat.cancel();
  expect(await stopped.ended).toMatchObject({ code: "cancelled" });
  expect(stopped.screen.messages).toEqual(await storedMessages(rig.chat));

  rig.api.fail({ status: 500, message: "Broken" });
  const { turnId } = await rig.chat.enqueue("Again");
  const failed = (await rig.chat.follow({ turnId }))!.finalMessage().catch((error) => error);
  await rig.store.workOnce();
  expect(await failed).toMatchObject({ code: "turn_failed", message: expect.stringContaining("Broken") });

  const deleted = await followedMidReply(rig);
  await rig.chat.delete();
  expect(await deleted.ended).toMatchObject({ code: "not_found" });
});

test("a follower that missed a failure is told, if the retry goes on without a message that it has", async () => {
  const slow = slowTool();
  const { store, api } = await setup();
  const chat = store.conversation("chat", { params: { tools: [slow.tool] } });
  api.reply([call()]);
  const screen = new Screen();
  const ended = screen.watch(chat.stream("Look it up", { key: "k" }));
  await slow.started;
  api.fail({ status: 500, message: "Broken" });
  const steer = chat.stream("In French", { whenBusy: "steer" });
  steer.finalMessage().catch(() => {});
  await expect.poll(async () => (await chat.turns()).length).toBe(2);
  slow.finish();
  expect(await ended).toMatchObject({ status: 500 });
  expect(screen.events.at(-1)).toMatchObject({ type: "input", message: { content: "In French" } });

  const retry = await screenOf(chat.stream("Look it up", { key: "k" }));
  const { turnId } = retry.events[0];
  expect(await screen.watch(await chat.follow({ after: screen.cursor }))).toMatchObject({
    code: "turn_failed",
    details: { turnId },
  });
  expect(screen.ofType("input"), "no message is shown twice").toHaveLength(2);

  // From the start, or from before the message that was set aside, the turn reads as it is stored.
  expect((await screenOf(await chat.follow({ turnId }))).messages).toEqual(
    await storedMessages(chat, turnId),
  );
  const rest = await screenOf(await chat.follow({ after: screen.ofType("tool_result")[0].cursor }));
  expect(rest.events.at(-1)).toMatchObject({ type: "reply_stored", stopReason: "end_turn" });
});

test("a signal or a closing store ends a follower, and not the turn", async () => {
  const rig = await setup();
  const { hold, outcome, ended } = await followedMidReply(rig);
  const controller = new AbortController();
  const aborted = new Screen().watch(await rig.chat.follow({ signal: controller.signal }));
  controller.abort();
  expect(await aborted).toMatchObject({ message: "Request was aborted." });
  await rig.store.close();
  expect(await ended).toMatchObject({ code: "closed" });
  hold.release();
  expect(await outcome).toMatchObject({ stop_reason: "end_turn" });
});

test("a retried key follows its running turn past waitMs, and then replays all of it, with no call", async () => {
  const { store, open, api, turns } = await setup();
  const slow = slowTool();
  const chat = store.conversation("chat", { params: { tools: [slow.tool] } });
  api.reply([text("Looking."), call()], "Found it.");
  const first = chat.send("Go", { key: "k" });
  await slow.started;
  const impatient = (await open({ waitMs: 0 })).conversation("chat");
  const screen = new Screen();
  const ended = screen.watch(impatient.stream("Go", { key: "k", whenBusy: "interrupt" }));
  const retry = impatient.send("Go", { key: "k" });
  await expect.poll(() => screen.messages).toHaveLength(2);
  slow.finish();
  expect([await ended, await retry]).toEqual([undefined, await first]);
  expect(screen.messages).toEqual(await storedMessages(chat));
  expect((await screenOf(chat.stream("Go", { key: "k" }))).messages).toEqual(screen.messages);
  expect(turns()).toHaveLength(2);
});

test("a retry that follows a turn takes it over when its process dies, and does not restart one that was stopped", async () => {
  const rig = await setup();
  await followedMidReply(rig, { key: "k" });
  const screen = new Screen();
  const ended = screen.watch(rig.chat.stream("Count", { key: "k" }));
  await expect.poll(() => screen.unfinished).not.toBe("");
  advanceClock(2 * MINUTE);
  expect(await ended).toBeUndefined();
  expect(screen.ofType("restart")).toHaveLength(1);
  expect(screen.messages).toEqual(await storedMessages(rig.chat));

  const hold = rig.api.hold("turn");
  rig.chat.send("Next", { key: "n" }).catch(() => {});
  await hold.reached;
  const retry = (await rig.open()).conversation("chat").stream("Next", { key: "n" });
  await retry.started();
  await rig.chat.cancel();
  await expect(retry.finalMessage()).rejects.toMatchObject({ code: "cancelled" });
});

test("a tool that reports without end fills neither the table nor a stream", async () => {
  const rig = await setup();
  const slow = slowTool();
  rig.api.reply([call()]);
  const turn = rig.chat.stream("Go", { params: { tools: [slow.tool] } });
  const { progress } = await slow.started;
  const screen = new Screen();
  const ended = screen.watch(await rig.chat.follow());
  for (let round = 1; round <= 4; round++) {
    for (let step = 1; step <= 1000; step++) progress(step);
    await expect.poll(() => screen.events.at(-1)?.index).toBe(round * 1000);
  }
  expect(await eventRows(rig)).toBe(1);
  expect(screen.ofType("tool_progress").length).toBeLessThanOrEqual(4 * 256);
  slow.finish();
  await ended;
  expect((await screenOf(turn)).ofType("tool_progress")).toHaveLength(256);
});

test("a bad cursor is refused, and one of another conversation finds nothing", async () => {
  const rig = await setup();
  const { cursor } = await screenOf(rig.store.conversation("other").stream("Secret"));
  await crash(rig, "Hello");
  expect(await rig.chat.follow({ after: cursor })).toBeNull();
  for (const options of [{ after: "7" }, { after: `${cursor}.1` }, { after: cursor, turnId: "other" }]) {
    await expect(rig.chat.follow(options)).rejects.toMatchObject({ code: "invalid_option" });
  }
});

import { expect } from "vitest";
import { call, image, text, user } from "../support/messages.ts";
import { betweenTurns, leavingNoTrace, pick, releaseSummary, type Action } from "./action.ts";

/** Some say nothing, and the others point at something that is not at fault. */
const WORDINGS = [
  { status: 400, message: "Invalid request" },
  { status: 400, message: "Die Anfrage ist ungültig." },
  { status: 400, message: "messages.0.content.0: This block is not supported" },
  { status: 400, message: "messages.1.content.0.text.trace: Extra inputs are not permitted" },
  { status: 400, message: "messages.1.content.0: Invalid `signature` in `thinking` block" },
  { status: 400, message: "Could not process image" },
  { status: 400, message: "tools.0.name: String should match pattern" },
  { status: 404, message: "File not found" },
  { status: 413, message: "Request Entity Too Large" },
  { status: 422, message: "Unprocessable" },
  { status: 400, message: "" },
];

/** Stores content that the API takes today. Each piece has a name by which it can be refused later. */
export const plant: Action = async (world, side, choice) => {
  await betweenTurns(world, side);
  if (world.tight) return;
  const name = `piece${world.newMarker()}x`;
  const chat = world.chat(side);
  await pick(
    [
      () => chat.append(user([text(name), text(world.say())])),
      () => chat.append(user([text(world.say()), image(name)])),
      () => chat.append(user([{ ...text(world.say()), trace: name }])),
      () => Promise.resolve((world.script = [() => [text(name), text(world.say())]])),
      () => Promise.resolve((world.script = [() => [call(undefined, "lookup", { query: name })]])),
    ],
    choice,
  )();
  await chat.send(world.say());
};

/** The world checks that the answered request, and every later one, still holds all of the dialogue. */
export const poisonBlock: Action = async (world, side, choice) => {
  await releaseSummary(world, side, 0);
  await plant(world, side, choice);
  await world.idle();
  const chat = world.chat(side);
  const name = pick(JSON.stringify(await chat.messages()).match(/piece\d+x/g) ?? [], choice);
  if (!name) return;
  const { api, events } = world.rig;
  const poisoned = (await chat.transcript()).find(({ message }) => JSON.stringify(message).includes(name))!;
  const othersWithField = (await chat.transcript())
    .filter(({ seq, message }) => seq !== poisoned.seq && JSON.stringify(message).includes('"trace":'))
    .map(({ seq }) => seq);
  const before = events("contentWithheld").length;
  const heal = api.refuse(name, pick(WORDINGS, choice));
  api.requests.length = 0;

  const reply = await chat.send(world.say());
  expect(reply.stop_reason, "a poisoned history is answered").toBe("end_turn");
  await world.idle();
  // A summary beside the turn may have been first to find it, and then the reply's own list is empty.
  const seqs = events("contentWithheld")
    .slice(before)
    .flatMap(({ reason, seqs }) =>
      // A field that the API says it does not know is left out of every message that has it.
      reason === "unknown_field" ? seqs.filter((seq: number) => !othersWithField.includes(seq)) : seqs,
    );
  expect([...new Set(seqs)], "only the poison is withheld").toEqual([poisoned.seq]);
  expect(world.rig.turns().length).toBeLessThanOrEqual(31);

  api.requests.length = 0;
  await world.chat(side ? 0 : 1).send(world.say());
  expect(world.rig.turns(), "the next turn makes one request").toHaveLength(1);
  await world.idle();
  heal();
};

export const poisonParam: Action = async (world, side, choice) => {
  await betweenTurns(world, side);
  const { api } = world.rig;
  const failure = pick(WORDINGS, choice);
  const heal = api.refuse("poisoned-param", failure);
  const params = pick<any>(
    [
      { system: "poisoned-param" },
      { stop_sequences: ["poisoned-param"] },
      { metadata: { user_id: "poisoned-param" } },
    ],
    choice,
  );
  const chat = world.chat(side);
  await world.idle();
  const before = await chat.withheld();
  await leavingNoTrace(world, side, async () => {
    api.requests.length = 0;
    await expect(chat.send("Hello", { params })).rejects.toMatchObject({ status: failure.status });
    expect(world.rig.turns().length, "a bad param costs at most three more requests").toBeLessThanOrEqual(4);
    // A probe tries what the wording suggests, which need not be valid.
    api.requests.length = 1;
  });
  // A compaction may have run beside the turn.
  const { watermark } = await chat.status();
  expect(await chat.withheld()).toEqual(before.filter(({ seq }) => seq > watermark));
  heal();
};

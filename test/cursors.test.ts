import fc from "fast-check";
import { expect, test } from "vitest";
import { StreamedReply } from "../src/anthropic/rules/streamed-reply.ts";
import { advance, parseCursor, startOf, toCursor } from "../src/follow/rules/position.ts";
import { eventsOfReply } from "../src/follow/rules/reply-events.ts";
import { unseen } from "../src/follow/rules/unseen.ts";

const START = startOf("00000000-0000-0000-0000-000000000000");
const words = fc.string({ unit: fc.constantFrom("a", "b", " ", "\n", '"', "\\", "é", "🌊"), maxLength: 12 });

function contentOf(events: readonly any[]) {
  const reply = new StreamedReply();
  for (const event of events) reply.add(event);
  return reply.read()!.content;
}

/** As the API streams it: cut anywhere, and with spaces in a call's JSON that the stored input has lost. */
function liveEvents(message: any, size: number) {
  return eventsOfReply(message).flatMap((event: any) => {
    const field = ["text", "partial_json"].find((name) => event.delta?.[name] !== undefined);
    if (!field) return event;
    const whole =
      field === "text" ? event.delta.text : JSON.stringify(JSON.parse(event.delta[field]), null, 1);
    const pieces = whole.match(new RegExp(`.{1,${size}}`, "gs")) ?? [];
    return ["", ...pieces].map((piece) => ({ ...event, delta: { ...event.delta, [field]: piece } }));
  });
}

test("wherever a reader stops in the live events, the stored reply gives it exactly the rest", () => {
  const property = fc.property(words, words, fc.integer({ min: 1, max: 7 }), (text, query, size) => {
    const content = [
      { type: "text", text, citations: [{ cited_text: "one" }, { cited_text: "two" }] },
      { type: "tool_use", id: "t1", name: "lookup", input: { query, more: [query, { n: 1 }] } },
    ];
    const message: any = { id: "msg_1", role: "assistant", content, usage: {} };
    const live = liveEvents(message, size);
    for (let count = 0; count <= live.length; count++) {
      const seen = live.slice(0, count);
      const position = parseCursor(toCursor(seen.reduce(advance, START)));
      expect(contentOf([...seen, ...unseen(eventsOfReply(message), position)!])).toEqual(content);
      expect(contentOf([...seen, ...unseen(live, position)!])).toEqual(content);
      if (count > 0) expect(unseen(eventsOfReply({ ...message, id: "msg_2" }), position)).toBeUndefined();
    }
  });
  fc.assert(property, { seed: 1 });
});

test("a reply whose text differs from what the reader has is not continued", () => {
  const reply = (text: string): any => ({ id: "msg_1", content: [{ type: "text", text }], usage: {} });
  const position = eventsOfReply(reply("Yes")).slice(0, 3).reduce(advance, START);
  expect(unseen(eventsOfReply(reply("Not at all")), position)).toBeUndefined();
});

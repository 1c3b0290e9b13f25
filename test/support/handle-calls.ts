import { user } from "./messages.ts";

export const QUESTION = "What is my balance?";

export async function collect(records: AsyncIterable<any>) {
  const all = [];
  for await (const record of records) all.push(record);
  return all;
}

/** A call of each method of a handle. */
export const CALLS: Record<string, (chat: any) => Promise<unknown>> = {
  send: (chat) => chat.send(QUESTION, { key: "1" }),
  stream: (chat) => collect(chat.stream(QUESTION, { key: "1" })),
  follow: (chat) => chat.follow(),
  enqueue: (chat) => chat.enqueue(QUESTION),
  async fetch(chat) {
    const body = JSON.stringify({ messages: [user(QUESTION)] });
    const { error } = await (
      await chat.fetch()("http://fake.invalid/v1/messages", { method: "POST", body })
    ).json();
    if (error) throw Object.assign(new Error(error.message), { code: error.details.error_code });
  },
  idle: (chat) => chat.idle(),
  pending: (chat) => chat.pending(),
  cancel: (chat) => chat.cancel(),
  append: (chat) => chat.append(user("noted"), { key: "2" }),
  buildRequest: (chat) => chat.buildRequest(),
  recover: (chat) => chat.recover({ status: 413 }),
  messages: (chat) => chat.messages(),
  transcript: (chat) => chat.transcript(),
  withheld: (chat) => chat.withheld(),
  withhold: (chat) => chat.withhold(3),
  restore: (chat) => chat.restore(3),
  turns: (chat) => chat.turns(),
  compact: (chat) => chat.compact({ dryRun: true }),
  undoCompaction: (chat) => chat.undoCompaction(),
  rewind: (chat) => chat.rewind(0),
  fork: (chat) => chat.fork("copy"),
  explain: (chat) => chat.explain(2),
  export: (chat) => chat.export().next(),
  import: (chat) => chat.import([{ type: "message", message: user("mine now") }]),
  status: (chat) => chat.status(),
  compactions: (chat) => chat.compactions(),
  timeline: (chat) => chat.timeline(),
  usage: (chat) => chat.usage(),
  update: (chat) => chat.update({ account: "bob" }),
  patch: (chat) => chat.patch({ title: "Mine" }),
  delete: (chat) => chat.delete(),
  unpin: (chat) => chat.unpin(1),
  dropThinking: (chat) => chat.dropThinking(),
};

// Going back, searching, moving and removing. An entry is as in cases.mjs.
import assert from "node:assert/strict";
import { Readable } from "node:stream";
import { openStore, recallTool } from "tidemark";
import { createFakeApi } from "tidemark/testing";
import { history } from "../../workloads/content.mjs";

const fresh = ({ store, sample }) => store.conversation(`fresh-${sample}`);
const exported = (chat) => Readable.from(chat.export()).toArray();
const hasLive = (count) => async (context) =>
  assert.equal((await fresh(context).status()).liveMessages, count(context));

async function compacted(context) {
  await fresh(context).append(history(context.size));
  await fresh(context).compact();
  return fresh(context);
}

export const TOOLING_CASES = {
  "undoCompaction()": {
    samples: 2,
    prepare: compacted,
    run: (_, chat) => chat.undoCompaction(),
    check: hasLive(({ size }) => size),
  },
  "rewind() below the watermark": {
    samples: 2,
    prepare: compacted,
    run: ({ size }, chat) => chat.rewind(size / 2),
    check: hasLive(({ size }) => size / 2),
  },
  "an edit, with replaceFrom": {
    samples: 3,
    run: ({ chat, size }) => chat.stream("Instead", { replaceFrom: size - 1 }).finalMessage(),
    check: ({ size, sample }, { seq }) => assert.equal(seq, size + 2 * sample + 2),
  },
  "fork()": {
    samples: 2,
    run: (context) => context.chat.fork(fresh(context).id),
    check: hasLive(({ size }) => size),
  },
  "explain()": {
    samples: 3,
    run: ({ chat, size }) => chat.explain(size),
    check: ({ size }, { messages }) => assert.equal(messages.length, size - 1),
  },
  "timeline()": {
    samples: 3,
    run: ({ chat }) => chat.timeline(),
    check: (_, points) => assert.ok(points.length >= 100),
  },
  "search(), with all of it to index": {
    samples: 2,
    prepare: (context) => fresh(context).append(history(context.size)),
    run: (context) => context.store.search("order", { conversation: fresh(context).id }),
    check: (_, { items }) => assert.equal(items.length, 20),
  },
  "search(), indexed": {
    samples: 5,
    prepare: ({ store }) => store.search("order"),
    run: ({ store }) => store.search("order refund"),
    check: (_, { items }) => assert.equal(items.length, 20),
  },
  "export()": {
    samples: 2,
    run: ({ chat }) => exported(chat),
    check: (_, records) => assert.equal(records.at(-1).type, "end"),
  },
  "import()": {
    samples: 2,
    prepare: ({ chat }) => exported(chat),
    run: (context, records) => fresh(context).import(records),
    check: hasLive(({ size }) => size),
  },
  "update()": {
    samples: 5,
    run: ({ chat, sample }) => chat.update({ metadata: { sample } }),
    check: async ({ chat, sample }) => assert.deepEqual((await chat.status()).metadata, { sample }),
  },
  "delete()": {
    samples: 2,
    prepare: compacted,
    run: (_, chat) => chat.delete(),
    check: (_, existed) => assert.ok(existed),
  },
  "prune() of its archive": {
    samples: 2,
    prepare: compacted,
    run: ({ store }) => store.prune({ archivedMs: 0 }),
    check: ({ size }, { messages }) => assert.equal(messages, size),
  },
  "vacuum()": { samples: 1, run: ({ store }) => store.vacuum() },
  "check()": {
    samples: 2,
    run: ({ store }) => store.check(),
    check: (_, report) => assert.deepEqual(report, { conversations: 1, problems: [] }),
  },
  "store.usage()": {
    samples: 5,
    run: ({ store }) => store.usage(),
    check: ({ size }, [{ calls }]) => assert.equal(calls, size / 2),
  },
  "a turn that recalls a word that is nowhere": {
    samples: 1,
    async prepare({ chat, location }) {
      const api = createFakeApi();
      api.reply([{ type: "tool_use", name: "recall", input: { words: "absent" } }]);
      const store = await openStore({
        database: location,
        client: api.client,
        params: { tools: [recallTool()] },
      });
      await store.conversation(chat.id).compact();
      return store;
    },
    run: ({ chat }, store) =>
      store
        .conversation(chat.id)
        .send("What was it?")
        .then(() => store),
    async check({ chat }, store) {
      await store.close();
      assert.match(JSON.stringify(await chat.messages()), /No summarized message holds/);
    },
  },
};

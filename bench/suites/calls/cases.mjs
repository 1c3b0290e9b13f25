// To time another call, add an entry. `run` is timed; `prepare` and `check` are not. Each gets
// `{ store, chat, size, location, sample }`, where `chat` holds `size` messages, half of them billed replies.
// `run` also gets what `prepare` returned, and `check` what `run` returned. `checkAll` follows the last sample.
import assert from "node:assert/strict";
import { openStore } from "tidemark";
import { textReply, toolReply } from "../../workloads/canned-replies.mjs";
import { history, prose } from "../../workloads/content.mjs";

const THINKING = { type: "thinking", thinking: "Let me see.", signature: "unchecked" };

const fresh = ({ store, sample }) => store.conversation(`fresh-${sample}`);

async function seeded(context) {
  await fresh(context).append(history(context.size));
  return fresh(context);
}

export const CASES = {
  "openStore() and close()": {
    samples: 3,
    async run({ location }) {
      const store = await openStore({ database: location });
      await store.close();
      return store;
    },
    check: (_, store) => assert.rejects(store.conversation("chat").status()),
  },
  "conversation() with options": {
    run: ({ store }) => store.conversation("chat", { params: { max_tokens: 2048 }, account: "acme" }),
    check: (_, chat) => assert.equal(chat.id, "chat"),
  },
  "on() and its undoing": {
    run: ({ store }) => store.on("compaction", () => {})(),
  },
  "idle(), with nothing running": {
    run: ({ store }) => store.idle(),
  },
  "append() of a whole history": {
    samples: 2,
    prepare: ({ size }) => history(size),
    run: (context, messages) => fresh(context).append(messages),
    check: ({ size }, { seq }) => assert.equal(seq, size),
  },
  "append() with a key": {
    prepare: ({ sample }) => prose(sample),
    run: ({ chat, sample }, message) => chat.append(message, { key: `key-${sample}` }),
    check: ({ size, sample }, { seq }) => assert.equal(seq, size + sample + 1),
  },
  "append() of an SDK reply": {
    prepare: ({ chat }) => chat.append(prose(0)).then(() => textReply(1000)),
    run: ({ chat }, reply) => chat.append(reply),
    check: ({ size, sample }, { seq }) => assert.equal(seq, size + sample * 2 + 2),
  },
  "buildRequest()": {
    prepare: ({ chat, sample }) => sample === 0 && chat.append(prose(0)),
    run: ({ chat }) => chat.buildRequest(),
    check: ({ size }, { messages }) => assert.equal(messages.length, size + 1),
  },
  "transcript()": {
    samples: 5,
    run: ({ chat }) => chat.transcript(),
    check: ({ size }, entries) => assert.equal(entries.length, size),
  },
  "transcript(), the newest 50": {
    run: ({ chat }) => chat.transcript({ order: "desc", limit: 50 }),
    check: ({ size }, entries) => assert.deepEqual([entries.length, entries[0].seq], [50, size]),
  },
  "status()": {
    run: ({ chat }) => chat.status(),
    check: ({ size }, { liveMessages }) => assert.equal(liveMessages, size),
  },
  "usage()": {
    run: ({ chat }) => chat.usage(),
    check: ({ size }, { calls }) => assert.equal(calls, size / 2),
  },
  "pending()": {
    prepare: ({ chat, sample }) => sample === 0 && chat.append([prose(0), toolReply(1000)]),
    run: ({ chat }) => chat.pending(),
    check: (_, calls) => assert.equal(calls.length, 1),
  },
  "cancel(), with nothing running": {
    run: ({ chat }) => chat.cancel(),
    check: (_, cancelled) => assert.equal(cancelled, false),
  },
  "compact(), dry run": {
    run: ({ chat }) => chat.compact({ dryRun: true }),
    check: ({ size }, { status, messages }) => assert.deepEqual([status, messages], ["dry_run", size]),
  },
  "compact(), with an instant summary": {
    samples: 2,
    prepare: seeded,
    run: (_, chat) => chat.compact(),
    check: ({ size }, { status, watermark }) => assert.deepEqual([status, watermark], ["applied", size]),
  },
  "compactions(), one for each 100 messages": {
    async prepare({ chat, size, sample }) {
      for (let made = 0; sample === 0 && made < size / 100; made++) {
        await chat.append(history(2));
        await chat.compact();
      }
    },
    run: ({ chat }) => chat.compactions(),
    check: ({ size }, ledger) => assert.equal(ledger.length, size / 100),
  },
  "unpin()": {
    prepare: ({ chat }) => chat.append(prose(0), { pin: true }),
    run: ({ chat }, { seq }) => chat.unpin(seq),
    // Only a compaction shows the effect: it restates whatever is still pinned.
    async checkAll({ chat }) {
      await chat.append(prose(1));
      await chat.compact();
      await chat.append(prose(2));
      assert.ok(!JSON.stringify(await chat.messages()).includes(prose(0).content[0].text));
    },
  },
  "dropThinking()": {
    samples: 5,
    prepare: ({ chat }) =>
      chat.append([prose(0), { role: "assistant", content: [THINKING, ...prose(1).content] }]),
    run: ({ chat }) => chat.dropThinking(),
    async checkAll({ chat }) {
      await chat.append(prose(0));
      assert.ok(!JSON.stringify(await chat.buildRequest()).includes(THINKING.thinking));
    },
  },
};

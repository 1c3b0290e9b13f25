import fc from "fast-check";
import { expect, test } from "vitest";
import { call, text } from "../support/messages.ts";
import { expectTabToEqualReload, openTab, reload, setupApp, stop, VERSIONS } from "../support/tab.ts";

const STEPS = Number(process.env.TIDEMARK_TEST_STEPS ?? 250);
const seed = Number(process.env.TIDEMARK_TEST_SEED ?? 1);

const named = (name: string) => call(undefined, name, { n: 1 });
const REPLIES = [
  ["Plain."],
  [[text("Looking."), named("lookup"), named("broken")], "Found."],
  [[named("refund"), named("refund")]],
  [[text("Where?"), named("locate"), named("lookup")]],
  [[named("lookup")], [named("refund"), named("locate")]],
  [{ content: [text("Cut"), named("locate")], stop_reason: "max_tokens" }],
  [[]],
  [[named("lookup")], []],
];

test.each(VERSIONS)(
  "after each of many random actions in useChat %i, the tab equals a reload",
  { timeout: 60_000 + STEPS * 500 },
  async (version) => {
    let script: any[] = [];
    const { handler, otherHandler, api, chat, store, refunds } = await setupApp(
      {},
      { api: { respond: ({ kind }) => (kind === "turn" ? script.shift() : undefined) } },
    );
    const reopen = async (choice: number) =>
      openTab(version, choice % 2 ? handler : otherHandler, await reload(handler));
    let questions = 0;
    let tab = await reopen(0);
    const pick = (role: string, choice: number) =>
      tab.messages.filter((message: any) => message.role === role).at(-1 - (choice % 3));
    const say = (_choice: number, fields = {}) =>
      tab.sendMessage({ text: `Question ${++questions}`, ...fields });

    const actions: Record<string, (choice: number) => Promise<unknown>> = {
      say,
      sayAgain: say,
      async edit(choice) {
        if (pick("user", choice)) await say(choice, { messageId: pick("user", choice).id });
      },
      async regenerate(choice) {
        if (pick("assistant", choice)) {
          await tab.regenerate(choice % 2 ? { messageId: pick("assistant", choice).id } : {});
        }
      },
      async answer(choice) {
        const open = (tab.messages.at(-1)?.parts ?? []).filter(({ state }: any) =>
          /^(approval-requested|input-available)$/.test(state),
        );
        for (const [index, { state, toolCallId }] of open.slice(0, 1 + (choice % 3)).entries()) {
          const isYes = (choice >> (index + 2)) % 2 === 0;
          await (state === "approval-requested"
            ? tab.addToolApprovalResponse({
                id: toolCallId,
                approved: isYes,
                reason: isYes ? undefined : "No",
              })
            : tab.addToolOutput(
                isYes
                  ? { toolCallId, output: [choice, "7", null][choice % 3] }
                  : { toolCallId, state: "output-error", errorText: "No" },
              ));
        }
        if (open.length > 0) await tab.sendMessage();
      },
      async failAndRetry(choice) {
        script.unshift({ status: 529, midStream: choice % 2 === 0 });
        await say(choice);
        expect(tab.status).toBe("error");
        await tab.regenerate();
      },
      async stop(choice) {
        script = ["One two three four."];
        const hold = api.hold("turn", { midStream: choice % 2 === 0 });
        const sent = say(choice);
        await hold.reached;
        await stop(handler);
        await sent;
      },
      async reloadInMidReply(choice) {
        script = [[text("One two three."), named("lookup")], "Four."];
        const hold = api.hold("turn", { midStream: true });
        void say(choice);
        await hold.reached;
        await tab.stop();
        tab = await reopen(choice);
        const resumed = tab.resumeStream();
        await expect.poll(() => tab.status).not.toBe("ready");
        hold.release();
        await resumed;
      },
      reload: async (choice) => (tab = await reopen(choice)),
      compact: async (choice) => tab.messages.length > 0 && chat.compact({ keepTurns: choice % 2 }),
    };
    actions.answerAgain = actions.answer;

    const step = fc.tuple(fc.constantFrom(...Object.keys(actions)), fc.nat(2519));
    for (const [index, [name, choice]] of fc
      .sample(step, { seed, numRuns: STEPS, unbiased: true })
      .entries()) {
      script = [...REPLIES[Math.floor(choice / 6) % REPLIES.length]];
      await actions[name](choice);
      await expectTabToEqualReload(tab, handler).catch((cause) => {
        throw new Error(`Step ${index}: ${name}(${choice})`, { cause });
      });
      if (tab.messages.length < 30) continue;
      await chat.delete();
      tab = await reopen(choice);
    }
    expect(refunds.length).toBeGreaterThan(0);
    expect(new Set(refunds).size).toBe(refunds.length);
    expect((await store.check()).problems).toEqual([]);
  },
);

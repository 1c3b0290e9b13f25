import { lastAssistantMessageIsCompleteWithToolCalls, validateUIMessages } from "ai";
import { describe, expect, test } from "vitest";
import { advanceClock, MINUTE } from "../support/clock.ts";
import { call, markers, system, text } from "../support/messages.ts";
import {
  expectTabToEqualReload,
  lastParts,
  openTab,
  plain,
  reload,
  setupApp,
  stop,
  VERSIONS,
} from "../support/tab.ts";

const base64 = (value: string) => Buffer.from(value).toString("base64");
const textOf = (tab: any) =>
  tab.messages
    .at(-1)
    .parts.map((part: any) => (part.type === "text" ? part.text : ""))
    .join("");

describe.each(VERSIONS)("useChat %i", (version) => {
  test("a tool loop is one message, with reasoning, progress and a masked failure, across a compaction", async () => {
    const { handler, api, chat } = await setupApp();
    const tab = openTab(version, handler);
    api.reply([text("Looking."), call("t1", "lookup", { q: "a" }), call("t2", "broken")], "Found it.");
    await tab.sendMessage({ text: "Find it", metadata: { at: 5 } });
    expect(lastParts(tab)).toMatchObject([
      { type: "step-start" },
      { type: "reasoning" },
      { type: "text", text: "Looking." },
      { type: "tool-lookup", state: "output-available", input: { q: "a" }, output: "found" },
      { type: "tool-broken", state: "output-error", errorText: "The tool failed." },
      { type: "step-start" },
      { type: "reasoning" },
      { type: "text", text: "Found it." },
    ]);
    await chat.append(system("A private instruction."));
    await chat.compact();
    await tab.sendMessage({ text: "Thanks" });
    await expectTabToEqualReload(tab, handler);
    expect(JSON.stringify(await reload(handler))).not.toMatch(/signature|private|hunter2/);
    await validateUIMessages({ messages: tab.messages });
  });

  test("files keep their names, and a URL is left to the API", async () => {
    const { handler, turns } = await setupApp();
    const tab = openTab(version, handler);
    const files = [
      { mediaType: "image/png", filename: "map.png", url: "data:image/png;base64,aGk=" },
      {
        mediaType: "text/markdown",
        filename: "Zoë.md",
        url: `data:text/markdown;charset=utf-8;base64,${base64("\ufeff# é\r\n")}`,
      },
      { mediaType: "application/pdf", filename: "terms.pdf", url: "https://files.invalid/terms.pdf" },
    ];
    await tab.sendMessage({ text: "", files: files.map((file) => ({ type: "file", ...file })) });
    await expectTabToEqualReload(tab, handler);
    expect(turns()[0].body.messages[0].content).toMatchObject([
      { type: "image", source: { data: "aGk=" } },
      { type: "document", title: "Zoë.md", source: { type: "text" } },
      { type: "document", title: "terms.pdf", source: { type: "url" } },
    ]);
  });

  test("a server tool and its citations show, without their encrypted fields", async () => {
    const { handler, api } = await setupApp();
    const tab = openTab(version, handler);
    const page = { url: "https://tides.invalid/", title: "Tides" };
    const citation = {
      type: "web_search_result_location",
      ...page,
      cited_text: "Twice",
      encrypted_index: "x",
    };
    api.reply([
      { type: "server_tool_use", id: "srvtoolu_1", name: "web_search", input: { query: "tides" } },
      {
        type: "web_search_tool_result",
        tool_use_id: "srvtoolu_1",
        content: [{ type: "web_search_result", ...page, encrypted_content: "x" }],
      },
      { ...text("Twice a day."), citations: [citation, citation] },
    ]);
    await tab.sendMessage({ text: "Tides?" });
    expect(lastParts(tab).slice(2)).toMatchObject([
      { type: "tool-web_search", providerExecuted: true, output: [page] },
      { type: "text" },
      { type: "source-url", ...page },
    ]);
    expect(JSON.stringify(tab.messages)).not.toContain("encrypted");
    await expectTabToEqualReload(tab, handler);
  });

  test("edit and regenerate, behind a summary too", async () => {
    const { handler, chat } = await setupApp();
    const tab = openTab(version, handler);
    for (const input of ["#1", "#2", "#3"]) await tab.sendMessage({ text: input });
    await chat.compact();
    await tab.regenerate();
    await expectTabToEqualReload(tab, handler);
    await tab.sendMessage({ text: "#4", messageId: tab.messages[2].id });
    expect(markers(await chat.messages())).toEqual([1, 4]);
    await tab.regenerate({ messageId: tab.messages[1].id });
    expect(markers(await chat.messages())).toEqual([1]);
    await expectTabToEqualReload(tab, handler);
  });

  test("after an error, which is not shown, a retry sends the message or the edit once", async () => {
    const errors: any[] = [];
    const { handler, api, chat } = await setupApp({ onError: (error) => errors.push(error) });
    const tab = openTab(version, handler);
    for (const message of [() => ({ text: "#1" }), () => ({ text: "#2", messageId: tab.messages[0].id })]) {
      api.fail({ status: 500, message: "db-7.internal is down" });
      await tab.sendMessage(message());
      expect(tab.error.message).toBe("Something went wrong. Try again.");
      await tab.regenerate();
      await expectTabToEqualReload(tab, handler);
    }
    expect(markers(await chat.transcript())).toEqual([2]);
    expect(errors).toMatchObject([{ status: 500 }, { status: 500 }]);
  });

  test("approve, deny and answer in the browser, all in one message", async () => {
    const { handler, otherHandler, api, refunds, turns } = await setupApp();
    const first = openTab(version, handler);
    api.reply(
      [call("t1", "refund"), call("t2", "refund"), call("t3", "locate"), call("t4", "locate")],
      "Done.",
    );
    await first.sendMessage({ text: "Go" });
    await expectTabToEqualReload(first, handler);

    const tab = openTab(version, otherHandler, await reload(handler));
    await tab.addToolApprovalResponse({ id: "t1", approved: true });
    await tab.addToolApprovalResponse({ id: "t2", approved: false, reason: "Too much" });
    await tab.addToolOutput({ toolCallId: "t3", output: { city: "Oslo" } });
    await tab.addToolOutput({ toolCallId: "t4", state: "output-error", errorText: "No GPS" });
    await tab.sendMessage();
    expect([tab.messages.length, textOf(tab), refunds]).toEqual([2, "Done.", ["t1"]]);
    expect(JSON.stringify(turns()[1].body.messages)).toMatch(/Too much.*Oslo.*No GPS/);
    await expectTabToEqualReload(tab, handler);
    await validateUIMessages({ messages: tab.messages });
  });

  test("an empty reply after a tool ends the message, and a retry does not forget a tool that ran", async () => {
    const { handler, api, refunds, turns } = await setupApp();
    const tab = openTab(version, handler, {
      sendAutomaticallyWhen: lastAssistantMessageIsCompleteWithToolCalls,
    });
    api.fail({ status: 529 });
    await tab.sendMessage({ text: "Refund it" });
    api.reply([call("t1", "refund")]);
    await tab.sendMessage();
    tab.messages = tab.messages.filter(({ parts }: any) => parts.length > 0);
    await tab.addToolApprovalResponse({ id: "t1", approved: true });
    api.fail({ status: 529 });
    await tab.sendMessage();
    api.reply({ content: [] });
    await tab.regenerate();
    expect([refunds, tab.posts.length, tab.error]).toEqual([["t1"], 4, undefined]);
    expect(JSON.stringify(turns().at(-1)!.body.messages)).toContain("refunded");
  });

  test("a new message passes over a call that awaits approval", async () => {
    const { handler, api, refunds } = await setupApp();
    const tab = openTab(version, handler);
    api.reply([call("t1", "refund")]);
    await tab.sendMessage({ text: "Refund it" });
    await tab.sendMessage({ text: "Never mind" });
    expect(refunds).toEqual([]);
    await expectTabToEqualReload(tab, handler);
  });

  test.each(["before any text", "in mid-reply", "in a tool"])(
    "a reply that is stopped %s is marked",
    async (when) => {
      const { handler, otherHandler, api, slow, turns } = await setupApp();
      const tab = openTab(version, handler, {
        sendAutomaticallyWhen: lastAssistantMessageIsCompleteWithToolCalls,
      });
      const hold =
        when === "in a tool" ? undefined : api.hold("turn", { midStream: when === "in mid-reply" });
      if (!hold) api.reply([call("t1", "report")]);
      const sent = tab.sendMessage({ text: "Go" });
      await (hold?.reached ?? slow.started);
      expect(await (await stop(otherHandler)).json()).toEqual({ stopped: true });
      await sent;
      expect(tab.messages.at(-1).metadata).toEqual({ stopped: true });
      expect([turns().length, tab.posts.length]).toEqual([1, 1]);
      await expectTabToEqualReload(tab, handler);
      await tab.regenerate();
      await expectTabToEqualReload(tab, handler);
    },
  );

  test("a tab that is reloaded in mid-reply resumes on another instance, and sees a tool's progress", async () => {
    const { handler, otherHandler, api, slow } = await setupApp();
    const first = openTab(version, handler);
    api.reply([call("t0", "locate")], [text("Building."), call("t1", "report")], "Ready.");
    await first.sendMessage({ text: "Go" });
    await first.addToolOutput({ toolCallId: "t0", output: "Oslo" });
    void first.sendMessage();
    const { progress } = await slow.started;
    await first.stop();

    const runInBrowser: string[] = [];
    const onToolCall = ({ toolCall }: any) => void runInBrowser.push(toolCall.toolName);
    const tab = openTab(version, otherHandler, { ...(await reload(otherHandler)), onToolCall });
    const resumed = tab.resumeStream();
    progress("half");
    await expect.poll(() => lastParts(tab).at(-1)).toMatchObject({ output: "half", preliminary: true });
    slow.finish();
    await resumed;
    expect(textOf(tab)).toBe("Building.Ready.");
    expect(runInBrowser).not.toContain("locate");
    await expectTabToEqualReload(tab, handler);
    await tab.resumeStream();
    await expectTabToEqualReload(tab, handler);
  });

  test.each(["wait", "steer", "interrupt"] as const)(
    "a message during a turn, with whenBusy %s",
    async (whenBusy) => {
      const { handler, api, slow, chat } = await setupApp({ whenBusy });
      const tab = openTab(version, handler);
      api.reply([call("t1", "report")]);
      const first = tab.sendMessage({ text: "#1" });
      await slow.started;
      await expect.poll(() => tab.messages).toHaveLength(2);
      const second = tab.sendMessage({ text: "#2" });
      if (whenBusy === "steer") await expect.poll(() => chat.turns()).toHaveLength(2);
      if (whenBusy !== "interrupt") slow.finish();
      await Promise.all([first, second]);
      const expected = { wait: ["done", "done"], steer: ["done"], interrupt: ["stopped", "done"] };
      expect((await chat.turns()).map(({ status }) => status)).toEqual(expected[whenBusy]);
      await expectTabToEqualReload(tab, handler);
    },
  );

  test("after a takeover the tab has no text twice: version 7 goes on, and 6 does after a retry", async () => {
    const { handler, otherHandler, api, store } = await setupApp({}, { leaseMs: MINUTE });
    const hold = api.hold("turn", { midStream: true });
    void openTab(version, otherHandler).sendMessage({ text: "Go" });
    await hold.reached;
    const tab = openTab(version, handler, await reload(handler));
    const resumed = tab.resumeStream();
    await expect.poll(() => tab.messages.length > 1 && textOf(tab)).toBeTruthy();
    advanceClock(MINUTE + 1000);
    await store.workOnce();
    await resumed;
    expect(tab.status).toBe(version === 6 ? "error" : "ready");
    if (version === 6) await tab.regenerate();
    await expectTabToEqualReload(tab, handler);
  });

  test("an imported history reloads as it was, in pages, and goes on", async () => {
    const { handler, store, turns } = await setupApp();
    const said = (id: string) => ({
      id,
      role: "user",
      parts: [
        { type: "text", text: id },
        { type: "file", mediaType: "audio/wav", url: "/uploads/1.wav" },
      ],
      metadata: { id },
    });
    const done = (value: string) => ({ type: "text", text: value, state: "done" });
    const parts = [
      { type: "step-start" },
      { type: "reasoning", id: "r", text: "Hm.", state: "done" },
      {
        type: "tool-lookup",
        toolCallId: "c1",
        state: "output-available",
        input: { q: 1 },
        output: { rows: [] },
      },
      { type: "tool-lookup", toolCallId: "c2", state: "output-error", input: {}, errorText: "No" },
      { type: "step-start" },
      done("Nothing."),
      { type: "source-url", sourceId: "s", url: "https://tides.invalid/" },
      { type: "data-chart", data: [1] },
    ];
    const greeting = (id: string) => ({
      id,
      role: "assistant",
      parts: [{ type: "step-start" }, done("Hello.")],
    });
    const history = [
      said("#1"),
      { id: "a1", role: "assistant", parts, metadata: { model: "x" } },
      greeting("a2"),
      said("#2"),
      greeting("a3"),
    ];
    await store.conversation("chat", { account: "acme" }).import(history);

    const pages = [await reload(handler, "limit=1")];
    while (pages[0].next) pages.unshift(await reload(handler, `limit=1&cursor=${pages[0].next}`));
    expect(pages.map(({ messages }) => messages.length)).toEqual([2, 1, 2]);
    expect(pages.flatMap(({ messages }) => messages)).toEqual(history);
    const tab = openTab(version, handler, { messages: plain(history) });
    await tab.sendMessage({ text: "#3" });
    await tab.regenerate();
    await expectTabToEqualReload(tab, handler);
    expect(markers(turns().at(-1)!.body.messages)).toEqual([1, 2, 3]);
  });
});

import { get } from "node:http";
import { describe, expect, test } from "vitest";
import { startInspector } from "../../src/inspector/index.ts";
import { assistant, dialogue, filler, image, range, user } from "../support/messages.ts";
import { inspect, linkIn, seqsIn } from "./inspect.ts";

/** `fetch` will not send a Host of our choosing. The connection still goes to the inspector. */
const statusWithHost = (url: string, host: string) =>
  new Promise((resolve, reject) => {
    get(url, { headers: { host } }, (response) => resolve(response.resume().statusCode)).on("error", reject);
  });

describe("access", () => {
  test("needs the token, which is new with every start", async () => {
    const { inspector, store, chat } = await inspect();
    await chat.append(user("private"));
    const { origin, hostname, pathname } = new URL(inspector.url);
    const other = await startInspector(store, { port: 0 });
    await other.close();

    expect(hostname).toBe("127.0.0.1");
    expect((await fetch(inspector.url)).status).toBe(200);
    expect((await fetch(inspector.url.slice(0, -1))).url).toBe(inspector.url);
    const wrong = ["/", new URL(other.url).pathname, `${pathname.slice(0, -2)}/`, `/${"é".repeat(32)}/`];
    for (const start of wrong) {
      for (const page of ["", "style.css", "conversation?id=chat"]) {
        expect((await fetch(origin + start + page)).status).toBe(403);
      }
    }
  });

  test("answers only to loopback's names", async () => {
    const { url } = (await inspect()).inspector;
    const { port } = new URL(url);
    expect(await statusWithHost(url, `localhost:${port}`)).toBe(200);
    for (const name of ["rebound.invalid", "localhost.invalid", "127.0.0.1.invalid"]) {
      expect(await statusWithHost(url, `${name}:${port}`)).toBe(403);
    }
  });

  test("serves GET alone", async () => {
    const { inspector } = await inspect();
    for (const method of ["POST", "PUT", "DELETE", "HEAD", "OPTIONS"]) {
      expect((await fetch(inspector.url, { method })).status).toBe(405);
    }
  });

  test("sends its policy with pages, errors and refusals, and the token with none", async () => {
    const { inspector, urlOf } = await inspect();
    const token = new URL(inspector.url).pathname.slice(1, -1);
    for (const page of ["", "style.css", "missing", "conversation", "/"]) {
      const response = await fetch(urlOf(page));
      expect(Object.fromEntries(response.headers)).toMatchObject({
        "content-security-policy":
          "default-src 'none'; style-src 'self'; img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
        "cache-control": "no-store",
        "referrer-policy": "no-referrer",
        "x-content-type-options": "nosniff",
      });
      expect(response.headers.has("set-cookie")).toBe(false);
      expect(await response.text()).not.toContain(token);
    }
  });

  test("rejects a port that is taken, and frees its own on close", async () => {
    const { inspector, store } = await inspect();
    const port = Number(new URL(inspector.url).port);
    await expect(startInspector(store, { port })).rejects.toMatchObject({ code: "EADDRINUSE" });
    await inspector.close();
    const again = await startInspector(store, { port });
    await again.close();
    expect(new URL(again.url).port).toBe(String(port));
  });

  test("explains a request that it cannot answer, and creates nothing", async () => {
    const { urlOf, chat, store } = await inspect();
    await chat.append(dialogue(2));
    const statuses = {
      conversation: 400,
      "conversation?id=%00": 400,
      "conversation?id=chat&after=-1": 400,
      "conversation?id=chat&view=other": 400,
      "?cursor=nonsense": 400,
      "usage?to=2026-02-30": 400,
      "usage?from=2020-01-01&to=2021-01-01": 400,
      "conversation?id=missing": 404,
      "compaction?id=chat&compaction=missing": 404,
      "reply?id=chat&seq=1": 404,
    };
    for (const [page, status] of Object.entries(statuses)) {
      expect([page, (await fetch(urlOf(page))).status]).toEqual([page, status]);
    }
    expect((await store.list()).items.map(({ id }) => id)).toEqual(["chat"]);
  });
});

describe("conversations", () => {
  test("are paged, and found by the start of an id or the words of a message", async () => {
    const { store, read } = await inspect();
    expect(await read("")).toContain("No conversations yet");
    for (const n of range(100, 151)) await store.conversation(`c${n}`).append(user(`word${n}`));
    const idsIn = (markup: string) => [...markup.matchAll(/<bdi>c(\d+)/g)].map(([, n]) => Number(n));

    const first = await read("", { list: "id" });
    expect(idsIn(first)).toEqual(range(100, 149));
    expect(idsIn(await read(linkIn(first, "Next page")!))).toEqual([150, 151]);
    expect(idsIn(await read("", { list: "id", prefix: "c12" }))).toEqual(range(120, 129));
    expect(idsIn(await read("search", { words: "word107" }))).toEqual([107]);
  });

  test("stand out when they are due, failing and backing off", async () => {
    const { store, chat, api, read } = await inspect({ compaction: { atTokens: 1000, auto: false } });
    await store.conversation("small").append(dialogue(2));
    await chat.append(dialogue(12, { tokens: 200 }));
    api.summary({ stop_reason: "refusal" });
    await store.sweep();

    const rows = (await read("", { list: "id" })).split("<tr").slice(2);
    expect(rows[0]).toMatch(/>failing<.*>due<.*>backing off<.*>no summary</);
    expect(rows[1]).not.toContain('class="badge ');
    expect(await read("", { list: "due" })).not.toContain("small");
  });
});

describe("a conversation", () => {
  test("opens on its newest rows, and pages through each row once", async () => {
    const { chat, read } = await inspect();
    await chat.append(dialogue(50));
    await chat.compact();
    await chat.append(dialogue(40, { from: 51 }));

    const last = await read("conversation", { id: "chat" });
    const middle = await read(linkIn(last, "↑ Earlier")!);
    const first = await read(linkIn(middle, "↑ Earlier")!);
    expect([first, middle, last].map(seqsIn)).toEqual([range(1, 10), range(11, 50), range(51, 90)]);
    expect([linkIn(first, "↑ Earlier"), linkIn(last, "↓ Later")]).toEqual([undefined, undefined]);
    expect(seqsIn(await read(linkIn(first, "↓ Later")!))).toEqual(range(11, 50));
    expect(await read(linkIn(last, "#50")!)).toMatch(/id="seq-50".*Watermark #50.*id="seq-51"/);
  });

  test("shows the model's view with the summary in place of its rows", async () => {
    const { chat, api, read } = await inspect();
    await chat.append([user("The original"), assistant("Noted")]);
    api.summary("The gist");
    await chat.compact();
    await chat.append(dialogue(50));

    const first = await read("conversation", { id: "chat", view: "model" });
    expect(first).toContain("The gist");
    expect(first).not.toContain("The original");
    expect(first.match(/<article/g)).toHaveLength(40);
    expect((await read(linkIn(first, "↓ Later")!)).match(/<article/g)).toHaveLength(11);
  });

  test("shows rows that were set aside only when asked", async () => {
    const { chat, read } = await inspect();
    await chat.append(dialogue(4));
    await chat.rewind(2);
    expect(seqsIn(await read("conversation", { id: "chat" }))).toEqual([1, 2]);
    expect(seqsIn(await read("conversation", { id: "chat", view: "all" }))).toEqual([1, 2, 3, 4]);
  });

  test("charts each reply, the threshold and each compaction", async () => {
    const { chat, api, read } = await inspect();
    api.reply({ content: "Yes", usage: { input_tokens: 5000, output_tokens: 10 } });
    await chat.send("Ready?");
    await chat.compact();
    const page = await read("conversation", { id: "chat" });
    expect(page).toMatch(/<title>#2: 5,0\d\d tokens/);
    expect(page).toContain("threshold, 100K");
    expect(page).toContain("Compaction 1, through #2: applied");
  });

  test("cuts a huge message short, and shows a block that it does not know", async () => {
    const { chat, read } = await inspect({ compaction: { auto: false } });
    await chat.append([user(filler(250_000)), assistant([{ type: "hologram", depth: 3 }])]);
    const page = await read("conversation", { id: "chat" });
    expect(page).toContain("Cut short by 900,000 characters");
    expect(page.length).toBeLessThan(120_000);
    expect(page).toMatch(/hologram.*depth/);
  });
});

describe("a compaction", () => {
  test("shows its summary, its dropped media and the rows since the one before", async () => {
    const { chat, api, read } = await inspect();
    await chat.append(dialogue(4));
    await chat.compact();
    await chat.append([user([image()]), ...dialogue(45, { from: 6 })]);
    api.summary("The second gist");
    await chat.compact();
    await chat.append(user("Not covered"));

    const last = await read(linkIn(await read("compactions", { id: "chat" }), "Compaction 2")!);
    expect(last).toMatch(/image in #5.*The second gist/);
    expect(seqsIn(last)).toEqual(range(11, 50));
    expect(linkIn(last, "↓ Later")).toBeUndefined();
    const first = await read(linkIn(last, "↑ Earlier")!);
    expect(seqsIn(first)).toEqual(range(5, 10));
    expect(linkIn(first, "↑ Earlier")).toBeUndefined();
  });

  test("says why it failed", async () => {
    const { chat, api, read } = await inspect();
    await chat.append(dialogue(4));
    api.summary({ stop_reason: "refusal" });
    await chat.compact();
    const [entry] = await chat.compactions();
    expect(await read("compaction", { id: "chat", compaction: entry!.id })).toMatch(
      /Why there is no summary.*refusal/,
    );
  });
});

test("a reply is explained by its summary, its settings and a page of its rows", async () => {
  const { chat, api, read } = await inspect();
  await chat.append(dialogue(2));
  api.summary("The gist");
  await chat.compact();
  await chat.append(dialogue(44, { from: 3 }));
  const { seq } = await chat.send("And now?");

  const first = await read("reply", { id: "chat", seq });
  expect(first).toMatch(/Be brief\..*The gist/);
  expect(seqsIn(first)).toEqual([seq, ...range(8, 47)]);
  expect(seqsIn(await read(linkIn(first, "↑ Earlier")!))).toEqual([seq, ...range(3, 7)]);
});

test("usage sets turns against compactions, within its days", async () => {
  const { chat, read } = await inspect();
  await chat.send("One");
  await chat.send("Two");
  await chat.compact();
  const page = await read("usage");
  expect(page).toMatch(/Turns.*in 2 calls.*Compactions.*in 1 call<.*claude-opus-5-6/);
  expect(await read(linkIn(page, "← Earlier")!)).toContain("No calls on these days");
});

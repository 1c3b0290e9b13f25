import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import type { Browser, BrowserContextOptions, Locator, Page } from "playwright-core";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { assistant, call, dialogue, filler, image, text, tool, user } from "../support/messages.ts";
import { chromiumPath, launchChromium } from "./chromium.ts";
import { inspect } from "./inspect.ts";

const MARKUP = `"'></pre></title><b data-injected>x</b><script>alert(1)</script>&amp;`;
const PIXEL =
  "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

const isSkipped = !chromiumPath && !process.env.CI;
if (isSkipped) process.stderr.write("Skipping the inspector's browser tests: chromium is not on PATH.\n");

describe.skipIf(isSkipped)("in a browser", () => {
  let browser: Browser;
  beforeAll(async () => {
    browser = await launchChromium();
  });
  afterAll(() => browser?.close());

  /** A tab that notes its requests, and its complaints, which include whatever the policy blocked. */
  async function openTab(options?: BrowserContextOptions) {
    const page = await browser.newPage(options);
    onTestFinished(() => page.close());
    const requests: { url: string; referer: string | undefined }[] = [];
    const complaints: string[] = [];
    page.on("request", (request) =>
      requests.push({ url: request.url(), referer: request.headers().referer }),
    );
    page.on("console", (message) => complaints.push(message.text()));
    return { page, requests, complaints };
  }

  /** An inspector with markup in every place that is stored, and the URL of each of its pages. */
  async function inspectMarkup() {
    const rig = await inspect();
    const id = `${MARKUP}${filler(40)}`;
    const params = { system: MARKUP, tools: [tool("lookup", () => MARKUP)] };
    const options = { metadata: { [MARKUP]: MARKUP }, account: MARKUP, params };
    const chat = rig.store.conversation(id, options);
    const thinking = { type: "thinking", thinking: MARKUP };
    rig.api.reply([thinking as never, call("call", "lookup", { [MARKUP]: MARKUP })], MARKUP, MARKUP);
    await chat.send(`needle ${MARKUP} ${filler(500)}`, { metadata: { note: MARKUP } });
    rig.api.summary(MARKUP);
    await chat.compact();
    const { seq } = await chat.send(MARKUP);
    const [entry] = await chat.compactions();
    const urls = [
      rig.urlOf(""),
      rig.urlOf("", { prefix: MARKUP }),
      rig.urlOf("search", { words: "needle" }),
      rig.urlOf("conversation", { id }),
      rig.urlOf("conversation", { id, view: "model" }),
      rig.urlOf("compactions", { id }),
      rig.urlOf("compaction", { id, compaction: entry!.id }),
      rig.urlOf("reply", { id, seq }),
    ];
    return { ...rig, urls };
  }

  test("markup in ids, metadata, messages and summaries stays text", async () => {
    const { urls } = await inspectMarkup();
    // Without the policy, so that the escaping is tested alone.
    const { page, complaints } = await openTab({ bypassCSP: true });
    for (const url of urls) {
      await page.goto(url);
      expect(await page.locator("[data-injected], script").count()).toBe(0);
      expect(await page.locator("main").innerText()).toContain(MARKUP);
    }
    expect(complaints).toEqual([]);
  });

  test("every page fits a narrow window, keeps to its policy and sends no referrer", async () => {
    const { urls, urlOf, inspector } = await inspectMarkup();
    const { page, requests, complaints } = await openTab({ viewport: { width: 360, height: 700 } });
    for (const url of [...urls, urlOf("usage")]) {
      await page.goto(url);
      expect([url, await page.evaluate("document.documentElement.scrollWidth")]).toEqual([url, 360]);
    }
    expect(complaints).toEqual([]);
    expect(requests.filter(({ url, referer }) => referer || !url.startsWith(inspector.url))).toEqual([]);
  });

  test("a link reaches its conversation, whatever the id holds", async () => {
    const { store, inspector } = await inspect();
    const { page } = await openTab();
    for (const id of [
      "..",
      ".",
      "a/../b",
      "//x",
      "?id=other&view=model#top",
      "100% +1",
      "line\nbreak",
      "潮 🌊",
    ]) {
      await store.conversation(id).append(user("Hello"));
      await page.goto(inspector.url);
      await page.locator("tbody a").first().click();
      expect(await page.locator("h1").textContent()).toBe(id);
    }
  });

  test("a raster image is shown, and a stored URL is only text", async () => {
    const elsewhere = await startBystander();
    const { chat, urlOf, inspector } = await inspect();
    const svg = btoa(`<svg xmlns="http://www.w3.org/2000/svg"><image href="${elsewhere.url}"/></svg>`);
    await chat.append([
      user([
        image(PIXEL),
        image(`${PIXEL}" srcset="${elsewhere.url}`),
        { type: "image", source: { type: "base64", media_type: "image/svg+xml", data: svg } },
        { type: "image", source: { type: "url", url: elsewhere.url } },
        { type: "document", source: { type: "url", url: elsewhere.url } },
      ]),
      assistant([text(`![](${elsewhere.url}) <img src="${elsewhere.url}">`)]),
    ]);

    const { page, requests } = await openTab({ bypassCSP: true });
    await page.goto(urlOf("conversation", { id: "chat" }));
    for (const fold of await page.locator("summary").all()) await fold.click();

    expect(await page.evaluate("[...document.images].map((image) => image.naturalWidth)")).toEqual([1]);
    expect(await page.locator("main").innerText()).toContain(elsewhere.url);
    expect(await page.locator('a:not([href^="./"], [href^="#"])').count()).toBe(0);
    expect(requests.filter(({ url }) => !url.startsWith(inspector.url))).toEqual([]);
    expect(elsewhere.connections()).toBe(0);
  });

  test("the keyboard leads from the list to a folded message, and on to its compaction", async () => {
    const { chat, api, inspector } = await inspect();
    await chat.append([user(`${filler(500)} The end.`), ...dialogue(3, { from: 2 })]);
    api.summary("The gist");
    await chat.compact();
    const { page } = await openTab();
    await page.goto(inspector.url);

    await pressByKeyboard(page, page.getByRole("link", { name: "chat" }));
    await page.waitForURL(/conversation\?/);
    expect(await page.getByText("The end.").isVisible()).toBe(false);
    await pressByKeyboard(page, page.locator("summary"));
    expect(await page.getByText("The end.").isVisible()).toBe(true);
    await pressByKeyboard(page, page.getByRole("link", { name: "Watermark #4" }));
    await page.waitForURL(/compaction\?/);
    expect(await page.locator(".summary").innerText()).toBe("The gist");
  });
});

/** Tabs to the target, checking that each stop shows its focus, and presses Enter. */
async function pressByKeyboard(page: Page, target: Locator) {
  for (let stops = 0; (await target.and(page.locator(":focus")).count()) === 0; stops++) {
    if (stops === 50) throw new Error("Tab does not reach the target.");
    await page.keyboard.press("Tab");
    expect(await page.evaluate("getComputedStyle(document.activeElement).outlineStyle")).toBe("solid");
  }
  await page.keyboard.press("Enter");
}

/** Another origin on loopback for stored URLs to name. Nothing should ever connect to it. */
async function startBystander() {
  let connections = 0;
  const server = createServer().on("connection", (socket) => {
    connections++;
    socket.destroy();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/picture.png`;
  return { url, connections: () => connections };
}

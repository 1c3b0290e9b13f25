import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import type { Browser, Page } from "playwright-core";
import { createFakeApi } from "tidemark/testing";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { launchChromium } from "../inspector/chromium.ts";

const APP = fileURLToPath(new URL("../../examples/use-chat", import.meta.url));
// A hold lets the first third of a reply through.
const [OPENING, ENDING] = ["The tide", "goes out again."];
const ANSWER = `${OPENING} comes in, and then it ${ENDING}`;

const api = createFakeApi();
const cleanups: (() => unknown)[] = [];
let browser: Browser;
let first: string, second: string, scripted: string;

/** Starts the built app on a free port, and returns its URL. */
function startInstance(env: Record<string, string>) {
  const child = spawn(
    process.execPath,
    ["node_modules/next/dist/bin/next", "start", "--hostname", "127.0.0.1", "--port", "0"],
    {
      cwd: APP,
      env: { ...process.env, NODE_ENV: "production", NEXT_TELEMETRY_DISABLED: "1", ...env },
      stdio: ["ignore", "pipe", "inherit"],
    },
  );
  const exited = once(child, "exit");
  cleanups.push(() => child.kill("SIGKILL") && exited);
  return new Promise<string>((resolve, reject) => {
    let output = "";
    child.stdout.on("data", (data: Buffer) => {
      output += data.toString();
      if (output.includes("Ready")) resolve(/http:\/\/127\.0\.0\.1:\d+/.exec(output)![0]);
    });
    exited.then(() => reject(new Error(`The app exited.\n${output}`)), reject);
  });
}

beforeAll(async () => {
  const folder = mkdtempSync(join(tmpdir(), "tidemark-use-chat-"));
  const server = await api.listen();
  cleanups.push(() => rmSync(folder, { recursive: true }), server.close);
  const env = { ANTHROPIC_API_KEY: "dummy-key", ANTHROPIC_BASE_URL: server.url };
  // For these two, the "real" API is our fake, whose holds put each step in a fixed order.
  const shared = { ...env, CHAT_DATABASE: join(folder, "shared.db"), CHAT_REAL_API: "1" };
  [first, second, scripted, browser] = await Promise.all([
    startInstance(shared),
    startInstance(shared),
    startInstance({ ...env, CHAT_DATABASE: join(folder, "scripted.db"), CHAT_REAL_API: "" }),
    launchChromium(),
  ]);
});

afterAll(async () => {
  await browser?.close();
  for (const cleanup of cleanups.reverse()) await cleanup();
});

async function newChat(instance: string) {
  const page = await browser.newPage();
  const errors: Error[] = [];
  page.on("pageerror", (error) => errors.push(error));
  onTestFinished(async () => {
    await page.close();
    expect(errors).toEqual([]);
  });
  await open(page, instance, "/");
  return page;
}

/** The page asks to resume once its script has taken over, so from then on it reacts to clicks. */
async function open(page: Page, instance: string, path = new URL(page.url()).pathname) {
  await Promise.all([page.waitForResponse("**/stream"), page.goto(instance + path)]);
}

async function send(page: Page, text: string) {
  await page.getByLabel("Message", { exact: true }).fill(text);
  await click(page, "Send");
}

const button = (page: Page, name: string) => page.getByRole("button", { name, exact: true }).last();
const click = (page: Page, name: string) => button(page, name).click();
const sees = (page: Page, text: string) => page.getByRole("log").getByText(text).last().waitFor();

/** The markup of the messages, once no reply is on its way. React marks joins of text on the server. */
async function settled(page: Page) {
  return (await page.locator("[role=log][aria-busy=false]").innerHTML()).replaceAll("<!-- -->", "");
}

async function expectSameAfterReload(page: Page, instance: string) {
  const shown = await settled(page);
  await open(page, instance);
  expect(await settled(page)).toBe(shown);
}

function holdAnswer() {
  api.reply(ANSWER);
  return api.hold("turn", { midStream: true });
}

test("a reload in mid-reply resumes on a second instance", async () => {
  const page = await newChat(first);
  const { turns } = api.billed;
  const hold = holdAnswer();
  await send(page, "What does the tide do?");
  await sees(page, OPENING);
  await page.getByRole("link", { name: "What does the tide do?" }).waitFor();

  await open(page, second);
  await sees(page, OPENING);
  expect(await page.getByRole("log").innerText()).not.toContain(ENDING);
  hold.release();

  await sees(page, ANSWER);
  await expectSameAfterReload(page, first);
  expect(api.billed.turns).toBe(turns + 1);
});

test("a reply that ends while the page loads is shown", async () => {
  const page = await newChat(first);
  const hold = holdAnswer();
  await send(page, "What does the tide do?");
  await sees(page, OPENING);

  await page.route("**/stream", async (route) => {
    hold.release();
    // This ends with the turn.
    await (await fetch(route.request().url())).text();
    await route.continue();
  });
  await open(page, second);
  await sees(page, ANSWER);
});

test("a tool waits for approval, which another instance can take", async () => {
  const page = await newChat(first);
  api.reply([{ type: "tool_use", name: "refund_order", input: { order: 7 } }]);
  await send(page, "Refund order 7");
  await button(page, "Approve").waitFor();
  expect(await settled(page)).not.toContain("Refunded");

  await open(page, second);
  const hold = holdAnswer();
  await click(page, "Approve");
  await sees(page, "Refunded £24.00 for order 7.");
  await sees(page, OPENING);

  // Now the page has half of the message, and the stream has all of it.
  await open(page, first);
  await sees(page, OPENING);
  hold.release();
  await sees(page, ANSWER);
  await expectSameAfterReload(page, second);
});

test("a reply that is stopped from another instance is marked, after a reload too", async () => {
  const page = await newChat(first);
  onTestFinished(holdAnswer().release);
  await send(page, "What does the tide do?");
  await sees(page, OPENING);
  await open(page, second);
  await sees(page, OPENING);

  await click(page, "Stop");
  await sees(page, "Stopped");
  await expectSameAfterReload(page, first);
  expect(await settled(page)).toContain(OPENING);
  expect(await settled(page)).not.toContain(ENDING);
});

test("older messages load on request", async () => {
  const page = await newChat(first);
  for (let number = 1; number <= 11; number++) {
    api.reply(`Answer ${number}.`);
    await send(page, `Question ${number}?`);
    await sees(page, `Answer ${number}.`);
  }
  const whole = await settled(page);
  await open(page, second);
  expect(await settled(page)).not.toContain("Question 1?");

  await click(page, "Load older messages");
  await sees(page, "Question 1?");
  expect(await settled(page)).toBe(whole);
});

test("without the opt-in, the script answers: a retry, a file, an edit, a regeneration and a denial", async () => {
  const requests = api.requests.length;
  const page = await newChat(scripted);
  await click(page, "Show me an error");
  await click(page, "Retry");
  await sees(page, "That time it worked.");

  const file = { name: "notes.txt", mimeType: "text/plain", buffer: Buffer.from("Tea") };
  await page.locator("[type=file]").setInputFiles(file);
  await button(page, "Remove notes.txt").waitFor();
  await send(page, "Read this");
  await sees(page, "I have your file.");
  await expectSameAfterReload(page, scripted);
  await sees(page, "notes.txt");

  await send(page, "Hello");
  await sees(page, "while I tell it.");
  await settled(page);
  await click(page, "Edit");
  await page.getByLabel("Edited message").fill("Refund order 7");
  await page.keyboard.press("Enter");
  await button(page, "Deny").waitFor();
  await settled(page);
  await Promise.all([page.waitForResponse("**/api/chat?*"), click(page, "Regenerate")]);
  await click(page, "Deny");
  await sees(page, "I have left it there.");
  await expectSameAfterReload(page, scripted);
  expect(api.requests).toHaveLength(requests);
});

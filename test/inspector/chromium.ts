import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";

const NAMES = ["chromium", "chromium-browser"];

export const chromiumPath = (process.env.PATH ?? "")
  .split(delimiter)
  .flatMap((folder) => NAMES.map((name) => join(folder, name)))
  .find((path) => existsSync(path));

export function launchChromium() {
  if (!chromiumPath) throw new Error("CI must run the browser tests. Put chromium on PATH.");
  return chromium.launch({
    executablePath: chromiumPath,
    // Playwright already turns off updates and sync. This leaves the browser no name to look up at all.
    args: ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
  });
}

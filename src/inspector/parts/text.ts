import { counted, excerpt } from "../format.ts";
import { html, type Html } from "./html.ts";

const OPEN_CHARACTERS = 1200;
const OPEN_LINES = 16;
/** A message can hold 64 MiB, and a browser would not lay that out. */
const SHOWN_CHARACTERS = 100_000;
const PREVIEW_CHARACTERS = 160;

type Face = "prose" | "code";

export function wholeText(text: string, face: Face = "prose"): Html {
  const omitted = text.length - SHOWN_CHARACTERS;
  return html`<pre class="${face}" dir="auto">${text.slice(0, SHOWN_CHARACTERS)}</pre>
    ${omitted > 0 && html`<p class="quiet">Cut short by ${counted(omitted, "character")}. An export has them all.</p>`}`;
}

/** The start of a long text, with the rest behind a fold. */
export function foldedText(text: string, face: Face = "prose"): Html {
  const lines = text.slice(0, OPEN_CHARACTERS).split("\n", OPEN_LINES);
  const start = lines.join("\n");
  if (text.slice(start.length).trim() === "") return wholeText(text, face);
  return html`<div class="long">
    <pre class="${face}" dir="auto">${start.trimEnd()}…</pre>
    <details>
      <summary>All ${counted(text.length, "character")}</summary>
      ${wholeText(text, face)}
    </details>
  </div>`;
}

/** One line that opens to show `content`. */
export function fold(label: Html | string, preview: string, content: Html): Html {
  return html`<details class="fold">
    <summary>
      <span class="label">${label}</span> <span class="preview">${excerpt(preview, PREVIEW_CHARACTERS)}</span>
    </summary>
    <div class="folded">${content}</div>
  </details>`;
}

export function jsonFold(label: Html | string, value: unknown): Html {
  return fold(label, JSON.stringify(value ?? null), wholeText(prettyJson(value), "code"));
}

export function prettyJson(value: unknown): string {
  return JSON.stringify(value ?? null, null, 2);
}

import { brief, relativeTime, utcTime } from "../format.ts";
import type { Compaction, ConversationInfo } from "../../index.ts";
import { html, type Html } from "./html.ts";

type Tone = "good" | "warn" | "bad" | "plain";

const OUTCOMES: Record<Compaction["status"], [label: string, tone: Tone]> = {
  running: ["running", "plain"],
  applied: ["applied", "good"],
  no_summary: ["no summary", "bad"],
  failed: ["failed", "bad"],
  stale: ["stale", "plain"],
  undone: ["undone", "plain"],
};

export function badge(label: string, tone: Tone = "plain"): Html {
  return html`<span class="badge ${tone}">${label}</span>`;
}

export function outcomeBadge(status: Compaction["status"]): Html {
  return badge(...OUTCOMES[status]);
}

export function toneOf(status: Compaction["status"]): Tone {
  return OUTCOMES[status][1];
}

export function isFailing({ lastCompaction }: ConversationInfo): boolean {
  return lastCompaction !== null && toneOf(lastCompaction.status) === "bad";
}

/** Whatever about a conversation is worth a second look. Most have nothing. */
export function stateBadges(info: ConversationInfo): Html {
  return html`<span class="badges">
    ${isFailing(info) && badge("failing", "bad")} ${info.due && badge("due", "warn")}
    ${info.backoffUntil && badge("backing off", "warn")} ${info.compacting && badge("compacting")}
    ${info.turnRunning && badge("turn running")}
  </span>`;
}

export function sizeGauge({ contextTokens, atTokens, due }: ConversationInfo): Html {
  if (atTokens === null) return html`<span class="gauge">${brief(contextTokens)}</span>`;
  const percent = Math.min(100, (100 * contextTokens) / atTokens).toFixed(1);
  return html`<span class="gauge">
    <svg class="bar" aria-hidden="true">
      <rect class="${due ? "warn" : "good"}" width="${percent}%" height="100%" />
    </svg>
    <span>${brief(contextTokens)} <span class="quiet">of ${brief(atTokens)}</span></span>
  </span>`;
}

export function when(date: Date): Html {
  return html`<time datetime="${date.toISOString()}" title="${utcTime(date)}">${relativeTime(date)}</time>`;
}

/** Values by their labels. One that is null does not apply, and is left out. */
export function facts(values: Record<string, Html | string | null>): Html {
  return html`<dl class="facts">
    ${Object.entries(values).map(
      ([label, value]) =>
        value !== null &&
        html`<div>
          <dt>${label}</dt>
          <dd>${value}</dd>
        </div>`,
    )}
  </dl>`;
}

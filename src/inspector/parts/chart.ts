import type { Compaction, Status, TimelinePoint } from "../../index.ts";
import { brief, full } from "../format.ts";
import { linkToCompaction, linkToMessage } from "../links.ts";
import { toneOf } from "./facts.ts";
import { html, type Html } from "./html.ts";

/** From a value to a percentage of the plot. In those units the chart fits any width, and its text keeps its size. */
type Scale = (value: number) => string;

const HEADROOM = 1.12;
const SEQ_TICKS = 5;

/** Context tokens after each reply, against the threshold, with each compaction at its watermark. */
export function contextChart(
  status: Status,
  points: readonly TimelinePoint[],
  ledger: readonly Compaction[],
): Html {
  const { id, atTokens } = status;
  const lastSeq = Math.max(status.seq, ...points.map(({ seq }) => seq));
  const peak = Math.max(...points.map(({ contextTokens }) => contextTokens));
  const top = HEADROOM * Math.max(1, peak, atTokens ?? 0);
  const x: Scale = (seq) => ((100 * Math.min(seq, lastSeq)) / lastSeq).toFixed(2);
  const y: Scale = (tokens) => (100 - (100 * tokens) / top).toFixed(2);

  return html`<figure class="chart">
    <figcaption>
      <h2>Context tokens by reply</h2>
      ${atTokens !== null && html`<span class="key threshold">threshold, ${brief(atTokens)}</span>`}
      ${ledger.some(({ status }) => status === "applied") && html`<span class="key good">watermark</span>`}
      ${ledger.some(({ status }) => toneOf(status) === "bad") && html`<span class="key bad">failed attempt</span>`}
    </figcaption>
    <svg role="group" aria-label="Context tokens by reply. The most was ${full(peak)}.">
      ${[0, ...ticks(top, 4)].map((tokens) => gridLine(tokens, y))} ${curve(points, x, y)}
      ${atTokens !== null && html`<line class="threshold" x2="100%" y1="${y(atTokens)}%" y2="${y(atTokens)}%" />`}
      ${ticks(lastSeq, SEQ_TICKS).map((seq) => seqLabel(id, seq, x))}
      <g aria-hidden="true">
        ${points.map((point) => replyMark(id, point, x, y))}
        ${ledger.map((entry) => compactionMark(entry, x))}
      </g>
    </svg>
  </figure>`;
}

/** At most `count` multiples of a round step, up to `limit`. */
function ticks(limit: number, count: number): number[] {
  const magnitude = 10 ** Math.max(0, Math.floor(Math.log10(limit / count)));
  const step = magnitude * ([1, 2, 5].find((factor) => factor * magnitude * (count + 1) > limit) ?? 10);
  return Array.from({ length: Math.floor(limit / step) }, (_, index) => (index + 1) * step);
}

function gridLine(tokens: number, y: Scale): Html {
  return html`<line class="grid" x2="100%" y1="${y(tokens)}%" y2="${y(tokens)}%" />
    <text x="-8" y="${y(tokens)}%" dy="4" text-anchor="end">${brief(tokens)}</text>`;
}

function seqLabel(id: string, seq: number, x: Scale): Html {
  return html`<a href="${linkToMessage(id, seq)}"
    ><text x="${x(seq)}%" y="100%" dy="18" text-anchor="middle">#${seq}</text></a
  >`;
}

function curve(points: readonly TimelinePoint[], x: Scale, y: Scale): Html {
  const line = points.map(({ seq, contextTokens }) => `${x(seq)},${y(contextTokens)}`).join(" ");
  return html`<svg viewBox="0 0 100 100" preserveAspectRatio="none">
    <polygon class="area" points="${x(points[0]!.seq)},100 ${line} ${x(points.at(-1)!.seq)},100" />
    <polyline class="curve" points="${line}" />
  </svg>`;
}

// The marks are for the pointer. The keyboard has the axis and the list of compactions, without hundreds of stops.
function replyMark(id: string, { seq, contextTokens }: TimelinePoint, x: Scale, y: Scale): Html {
  return html`<a class="reply" href="${linkToMessage(id, seq)}" tabindex="-1">
    <title>#${seq}: ${full(contextTokens)} tokens</title>
    <circle cx="${x(seq)}%" cy="${y(contextTokens)}%" r="1.75" />
  </a>`;
}

function compactionMark(entry: Compaction, x: Scale): Html {
  const at = `${x(entry.watermark)}%`;
  return html`<a class="mark ${toneOf(entry.status)}" href="${linkToCompaction(entry)}" tabindex="-1">
    <title>Compaction ${entry.attempt}, through #${entry.watermark}: ${entry.status}</title>
    <line x1="${at}" x2="${at}" y2="100%" /><circle cx="${at}" r="4" />
  </a>`;
}

import { cpus, loadavg } from "node:os";
import { quick, rounds } from "./settings.mjs";

export function printPreamble(title) {
  const machine = `${cpus().length} x ${cpus()[0].model}, load average ${loadavg()[0].toFixed(2)}`;
  console.log(`# ${title}\n\nNode ${process.version} on ${machine}. Rounds: ${rounds}, after a warm-up.`);
  console.log("Times are in milliseconds: the median of the rounds' medians, unless they are labelled.\n");
  if (quick) console.log("**This is a quick run. Do not quote its figures.**\n");
}

/** Prints objects as the rows of a Markdown table, with their keys as its columns. */
export function printTable(title, rows, note) {
  const columns = [...new Set(rows.flatMap((row) => Object.keys(row)))];
  const body = rows.map((row) => columns.map((column) => format(row[column])));
  const lines = [columns, columns.map(() => "---"), ...body].map((cells) => `| ${cells.join(" | ")} |`);
  console.log(`### ${title}\n\n${note ? `${note}\n\n` : ""}${lines.join("\n")}\n`);
}

export function printPeakMemory() {
  console.log(`Peak RSS of this suite: ${format(peakRssMB())} MB.\n`);
}

export const peakRssMB = () => (process.resourceUsage().maxRSS * 1024) / 1e6;

/** Counts in full, and measurements to three digits. */
export function format(value = "") {
  if (typeof value !== "number") return value;
  const rounded = Number.isInteger(value) ? value : Number(value.toPrecision(3));
  return rounded.toLocaleString("en-US", { maximumFractionDigits: 6 });
}

/** The cells for a ratio and its target, which is `{ atMost }`, `{ atLeast }` or undefined. */
export function ratioCells(ratio, target) {
  const Ratio = `${format(ratio)}x`;
  if (!target) return { Ratio, Target: "" };
  const { atMost, atLeast } = target;
  const isMet = atMost ? ratio <= atMost : ratio >= atLeast;
  const bound = atMost ? `at most ${atMost}x` : `at least ${atLeast}x`;
  return { Ratio, Target: `${bound}: ${verdict(isMet)}` };
}

/** The cell for a time that has a limit. */
export const within = (ms, limitMs) => `within ${limitMs}: ${verdict(ms <= limitMs)}`;

export const verdict = (isMet) => (isMet ? "met" : "**missed**");

/** The cells for a result of `compare` that sets Tidemark beside one other contender. */
export function comparisonCells({ Tidemark, ...other }, target) {
  const [[name, baseline]] = Object.entries(other);
  return {
    Tidemark: Tidemark.median,
    [name]: baseline.median,
    ...ratioCells(Tidemark.median / baseline.median, target),
    "Our p99": Tidemark.p99,
    "Our longest stall": Tidemark.stall,
  };
}

import stringWidth from "string-width";
import { safeLine } from "./safe-text.ts";
import { number, time } from "./words.ts";

type Cell = string | number | Date | null | undefined;

/** Each column's heading, and how to get its cell from an item. */
export type Columns<Item> = Record<string, (item: Item) => Cell>;

/** Columns of numbers are aligned to the right. */
export function table<Item>(items: readonly Item[], columns: Columns<Item>): string {
  const padded = Object.entries(columns).map(([heading, cellOf]) => {
    const cells = items.map(cellOf);
    const isNumeric = cells.some((cell) => typeof cell === "number");
    return pad([heading.toUpperCase(), ...cells.map(format)], isNumeric ? "right" : "left");
  });
  const rowAt = (row: number): string => padded.map((column) => column[row]).join("  ");
  return Array.from({ length: items.length + 1 }, (_, row) => rowAt(row).trimEnd()).join("\n");
}

/** A label and its value on each line. Those that are undefined are left out. */
export function fields(values: Record<string, Cell>): string {
  const present = Object.entries(values).filter(([, value]) => value !== undefined);
  const labels = pad(
    present.map(([label]) => label),
    "left",
  );
  return present.map(([, value], row) => `${labels[row]}  ${format(value)}`).join("\n");
}

function format(cell: Cell): string {
  if (cell === null || cell === undefined) return "-";
  if (typeof cell === "number") return number(cell);
  return cell instanceof Date ? time(cell) : safeLine(cell);
}

/** Goes by width on screen, where a Chinese character or an emoji takes two places. */
function pad(texts: string[], align: "left" | "right"): string[] {
  const widths = texts.map(widthOf);
  const widest = widths.reduce((a, b) => Math.max(a, b), 0);
  return texts.map((text, row) => {
    const gap = " ".repeat(widest - widths[row]!);
    return align === "left" ? text + gap : gap + text;
  });
}

/** Measuring is slow, and most cells are plain ASCII. */
function widthOf(text: string): number {
  return /^[ -~]*$/.test(text) ? text.length : stringWidth(text);
}

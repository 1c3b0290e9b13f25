import type { TranscriptEntry, TranscriptOptions } from "../index.ts";
import type { Query } from "./query.ts";

export const MESSAGES_PER_PAGE = 40;

export interface RowPage {
  entries: TranscriptEntry[];
  /** The `before` of the page before this one, if there is one. */
  earlier: number | undefined;
  /** The `after` of the page after this one, if there is one. */
  later: number | undefined;
}

export interface Slice<Item> {
  items: Item[];
  /** The index of the first item in the whole. */
  offset: number;
  page: number;
  pages: number;
}

/** The rows past the query's `after`, or else the last ones short of its `before`, within `range`. */
export async function readRows(
  read: (options: TranscriptOptions) => Promise<TranscriptEntry[]>,
  query: Query,
  range: Pick<TranscriptOptions, "after" | "before" | "include">,
): Promise<RowPage> {
  const [after, before] = [query.whole("after"), query.whole("before")];
  const entries = await read({
    ...range,
    after: Math.max(after ?? 0, range.after ?? 0),
    before: before === undefined ? range.before : Math.min(before, range.before ?? before),
    order: after === undefined ? "desc" : "asc",
    limit: MESSAGES_PER_PAGE,
  });
  if (after === undefined) entries.reverse();

  const [first, last] = [entries[0]?.seq, entries.at(-1)?.seq];
  // Seqs have gaps, so only a read tells whether anything lies beyond the page.
  const hasRows = async (bound: TranscriptOptions): Promise<boolean> =>
    entries.length > 0 && (await read({ ...range, ...bound, limit: 1 })).length > 0;
  return {
    entries,
    earlier: (await hasRows({ before: first, order: "desc" })) ? first : undefined,
    later: (await hasRows({ after: last })) ? last : undefined,
  };
}

/** The query's `page` of a list that the library gives whole. Pages count from 1. */
export function slice<Item>(all: readonly Item[], query: Query): Slice<Item> {
  const pages = Math.max(1, Math.ceil(all.length / MESSAGES_PER_PAGE));
  const page = Math.min(query.whole("page") || 1, pages);
  const offset = (page - 1) * MESSAGES_PER_PAGE;
  return { items: all.slice(offset, offset + MESSAGES_PER_PAGE), offset, page, pages };
}

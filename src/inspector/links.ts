import type { Compaction } from "../index.ts";

type PageName = "" | "search" | "conversation" | "compactions" | "compaction" | "reply" | "usage";
export type LinkParams = Record<string, string | number | undefined>;

/** How many rows a link to a message shows before it, so that it is read in context. */
const LEAD_IN_ROWS = 4;

/** Ids travel in the query: in a path, a browser would resolve `..` however it was encoded. */
export function linkTo(page: PageName, params: LinkParams = {}): string {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(params)) if (value !== undefined) query.set(name, String(value));
  return query.size > 0 ? `./${page}?${query.toString()}` : `./${page}`;
}

export function linkToMessage(id: string, seq: number): string {
  return `${linkTo("conversation", { id, after: Math.max(0, seq - 1 - LEAD_IN_ROWS) })}#seq-${seq}`;
}

export function linkToCompaction({ conversationId, id }: Compaction, params: LinkParams = {}): string {
  return linkTo("compaction", { id: conversationId, compaction: id, ...params });
}

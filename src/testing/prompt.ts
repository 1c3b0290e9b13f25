import { refuse } from "./api-error.ts";
import { countTokens } from "./tokens.ts";
import {
  type Block,
  blocksOf,
  type Body,
  type CacheControl,
  isThinking,
  type Role,
  type Tool,
} from "./wire.ts";

const MAX_BREAKPOINTS = 4;

/** How long a cache entry lasts. */
export type Ttl = "5m" | "1h";

/** One tool definition or block of the prompt. */
export interface PromptItem {
  section: "tools" | "instructions" | Role;
  value: Block | Tool;
  /** The tokens from the start of the prompt to the end of this item. */
  tokensThrough: number;
  /** Set when the item is a cache breakpoint. */
  ttl: Ttl | undefined;
}

/** Lays a request out in the order that the model reads it, and checks its cache markers. */
export function layOutPrompt(body: Body, dropped: Set<Block>): PromptItem[] {
  const items: PromptItem[] = [];
  const markers: Ttl[] = [];
  let tokensThrough = 0;

  function add(section: PromptItem["section"], value: Block | Tool): void {
    const ttls = markersOn(value).map((marker) => marker.ttl ?? "5m");
    if (ttls.length > 0 && !isCacheable(value)) {
      refuse(`cache_control cannot be set on \`${value.type}\` blocks`);
    }
    for (const ttl of ttls) markers.push(ttl);
    tokensThrough += countTokens(value);
    items.push({ section, value, tokensThrough, ttl: ttls.at(-1) });
  }

  for (const tool of body.tools ?? []) add("tools", tool);
  for (const block of blocksOf(body.system)) add("instructions", block);
  for (const { role, content } of body.messages) {
    for (const block of blocksOf(content)) if (!dropped.has(block)) add(role, block);
  }

  const last = items.findLast(({ value }) => isCacheable(value));
  if (body.cache_control && last) {
    const ttl = body.cache_control.ttl ?? "5m";
    if (last.ttl && last.ttl !== ttl) {
      refuse("cache_control: the last block is already marked with another ttl");
    }
    last.ttl = ttl;
    markers.push(ttl);
  }
  checkMarkers(markers);
  return items;
}

function checkMarkers(markers: Ttl[]): void {
  if (markers.length > MAX_BREAKPOINTS) {
    refuse(
      `A maximum of ${MAX_BREAKPOINTS} blocks with cache_control may be provided. Found ${markers.length}.`,
    );
  }
  if (markers.some((ttl, index) => ttl === "1h" && markers[index - 1] === "5m")) {
    refuse("a ttl='1h' cache_control block must not come after a ttl='5m' cache_control block");
  }
}

/** The markers on an item, including those on the blocks inside a tool result. */
function markersOn(value: Block | Tool): CacheControl[] {
  const inner: (Block | null)[] = "content" in value && Array.isArray(value.content) ? value.content : [];
  return [...inner, value].flatMap((item) => item?.cache_control ?? []);
}

function isCacheable(value: Block | Tool): boolean {
  return !isThinking(value as Block);
}

import type { Compaction } from "../../index.ts";
import { full } from "../format.ts";
import { linkToMessage } from "../links.ts";
import { html, type Html } from "./html.ts";

const LISTED = 100;

export function droppedMedia(id: string, media: Compaction["droppedMedia"]): Html | null {
  if (media.length === 0) return null;
  return html`<h2>Dropped media</h2>
    <ul class="inline">
      ${media.length > LISTED && html`<li>${full(media.length - LISTED)} earlier</li>`}
      ${media.slice(-LISTED).map(({ seq, type }) => html`<li><a href="${linkToMessage(id, seq)}">${type} in #${seq}</a></li>`)}
    </ul>`;
}

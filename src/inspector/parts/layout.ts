import { linkTo } from "../links.ts";
import { html, type Html } from "./html.ts";
import { tabs } from "./navigation.ts";

const SECTIONS = { Conversations: linkTo(""), Search: linkTo("search"), Usage: linkTo("usage") };

/** Without an icon, browsers ask for one outside the token's path. */
const ICON = `data:image/svg+xml,${encodeURIComponent(
  '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 16 16"><path d="M1 9q3.5-6 7-1t7-1" fill="none" stroke="#14889a" stroke-width="2.5"/></svg>',
)}`;

export function layout(title: string, section: keyof typeof SECTIONS | null, content: Html): Html {
  const sections = Object.entries(SECTIONS).map(([label, href]) => ({
    label,
    href,
    isCurrent: label === section,
  }));
  return html`<!doctype html>
    <html lang="en">
      <head>
        <meta charset="utf-8" />
        <meta name="viewport" content="width=device-width, initial-scale=1" />
        <title>${title} · Tidemark</title>
        <link rel="icon" href="${ICON}" />
        <link rel="stylesheet" href="./style.css" />
      </head>
      <body>
        <a class="skip" href="#content">Skip to the content</a>
        <header class="masthead"><strong>Tidemark</strong>${tabs("Sections", sections)}</header>
        <main id="content">${content}</main>
      </body>
    </html>`;
}

/** The heading of a page about one part of a conversation, under a link back to it. */
export function headingWithin(id: string, title: string, badges: Html | null = null): Html {
  return html`<p class="crumb">
      <a href="${linkTo("conversation", { id })}"><bdi>${id}</bdi></a>
    </p>
    <header class="title">
      <h1>${title}</h1>
      ${badges}
    </header>`;
}

export function emptyState(title: string, advice: Html | string): Html {
  return html`<div class="empty">
    <strong>${title}</strong>
    <p>${advice}</p>
  </div>`;
}

/** A wide table scrolls by itself, so it must be able to take the keyboard's focus. */
export function scrollingTable(label: string, content: Html): Html {
  return html`<div class="scrolls" role="region" aria-label="${label}" tabindex="0">
    <table>
      ${content}
    </table>
  </div>`;
}

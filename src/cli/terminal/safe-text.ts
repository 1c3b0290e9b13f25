// Stored text comes from users, tools and web pages. Raw, it could move the cursor, set the clipboard or
// reorder what is shown. Such characters are written as JSON escapes, which keeps them visible.

const UNSAFE = /[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu;

/** For a table cell or an id, where even a line break could forge a row. */
export function safeLine(text: string): string {
  return text.replace(UNSAFE, escape);
}

/** Keeps line breaks and tabs. */
export function safeText(text: string): string {
  return text
    .replaceAll("\r\n", "\n")
    .replace(UNSAFE, (character) => ("\n\t".includes(character) ? character : escape(character)));
}

/** `JSON.stringify` leaves DEL, C1 and bidi controls raw. Escaped, they parse to the same value. */
export function safeJson(value: unknown): string {
  return safeLine(JSON.stringify(value));
}

function escape(character: string): string {
  return `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
}

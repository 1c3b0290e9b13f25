import { html } from "hono/html";

/** Markup. The `html` tag escapes every string that is put into it. Hono's `raw` is left out on purpose. */
export type Html = ReturnType<typeof html>;
export { html };

import { Hono } from "hono";
import type { Store } from "../index.ts";
import { guard } from "./guard.ts";

export function createApp(store: Store, token: string): Hono {
  return new Hono()
    .use(guard(token))
    .get("/:token/", async (context) => context.json((await store.list()).items.map(({ id }) => id)));
}

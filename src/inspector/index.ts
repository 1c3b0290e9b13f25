import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { getRequestListener } from "@hono/node-server";
import type { Store } from "../index.ts";
import { createApp } from "./app.ts";

const LOOPBACK = "127.0.0.1";

export interface Inspector {
  /** The first page. It holds the token, so whoever has it can read every conversation. */
  url: string;
  /** Stops serving and drops open connections. The store stays open. */
  close(): Promise<void>;
}

/** Serves pages about the store on loopback. Port 0 picks a free one. */
export async function startInspector(store: Store, options: { port: number }): Promise<Inspector> {
  const token = randomBytes(24).toString("base64url");
  // Left to itself, the adapter replaces the process's Request and Response.
  const respond = getRequestListener(createApp(store, token).fetch, { overrideGlobalObjects: false });
  const server = createServer((request, response) => void respond(request, response));
  await once(server.listen(options.port, LOOPBACK), "listening");
  return {
    url: `http://${LOOPBACK}:${(server.address() as AddressInfo).port}/${token}/`,
    close: () =>
      new Promise((resolve) => {
        server.close(() => resolve());
        server.closeAllConnections();
      }),
  };
}

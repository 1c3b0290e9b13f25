// A chat backend for many tenants, with streaming, stop, retried POSTs and edit-and-regenerate.
// Serve it with `serve(app)` from @hono/node-server, and call `store.close()` on shutdown.
import { Hono } from "hono";
import { HTTPException } from "hono/http-exception";
import { streamSSE } from "hono/streaming";
import { validator } from "hono/validator";
import { openStore, TidemarkError, type Client, type Conversation, type DatabaseSource } from "tidemark";
import { z } from "zod";

interface Options {
  client: Client;
  database: DatabaseSource;
  /** The tenant that the request's credentials belong to, if any. */
  authenticate: (request: Request) => string | undefined | Promise<string | undefined>;
}

// `text` alone is a new message, `replaceFrom` alone regenerates a reply, and both together edit a message.
const Turn = z.object({ text: z.string().min(1).optional(), replaceFrom: z.int().positive().optional() });
const validTurn = validator("json", (body, c) => Turn.safeParse(body).data ?? c.text("Bad request", 400));

function publicCode(error: unknown) {
  if (error instanceof TidemarkError) return error.code;
  console.error(error);
  return "internal";
}

export async function createChatServer({ client, database, authenticate }: Options) {
  const store = await openStore({ client, database, params: { model: "claude-opus-5-5", max_tokens: 4096 } });
  store.on("error", ({ error }) => console.error(error));

  const app = new Hono<{ Variables: { chat: Conversation } }>();

  // Routes get their conversation only from here. The encoded tenant has no slash, so ids cannot collide.
  app.use("/chats/:id/*", async (c, next) => {
    const tenant = await authenticate(c.req.raw);
    if (!tenant) throw new HTTPException(401);
    const id = `${encodeURIComponent(tenant)}/${c.req.param("id")}`;
    c.set("chat", store.conversation(id, { account: tenant }));
    await next();
  });

  app.get("/chats/:id/messages", async (c) => {
    const entries = await c.var.chat.transcript();
    return c.json(entries.map(({ seq, message }) => ({ seq, role: message.role, content: message.content })));
  });

  // If the browser goes away, the turn still finishes. A retry with the same key gets its reply.
  app.post("/chats/:id/messages", validTurn, async (c) => {
    const { text, replaceFrom } = c.req.valid("json");
    const turn = c.var.chat.stream(text, { replaceFrom, key: c.req.header("Idempotency-Key") });
    const input = await turn.started();
    if (input.seq !== null) c.header("Message-Seq", String(input.seq)); // what to edit it by

    return streamSSE(c, async (sse) => {
      const send = (event: string, data: unknown) => sse.writeSSE({ event, data: JSON.stringify(data) });
      try {
        for await (const event of turn) {
          if (event.type === "content_block_delta" && event.delta.type === "text_delta") {
            await send("text", event.delta.text);
          }
        }
        const { seq, content, stop_reason } = await turn.finalMessage();
        await send("done", { seq, content, stop_reason });
      } catch (error) {
        await send("error", { code: publicCode(error) }); // the 200 has already gone out
      }
    });
  });

  app.post("/chats/:id/stop", async (c) => c.json({ stopped: await c.var.chat.cancel() }));

  app.onError((error, c) => {
    if (error instanceof HTTPException) return error.getResponse();
    const code = publicCode(error);
    if (
      ["invalid_option", "invalid_message", "limit_exceeded", "not_found", "nothing_to_send"].includes(code)
    ) {
      return c.json({ code }, 400);
    }
    return c.json({ code }, ["key_conflict", "busy"].includes(code) ? 409 : 500);
  });

  return { app, store };
}

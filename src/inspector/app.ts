import { Hono, type Context } from "hono";
import { TidemarkError, type Store } from "../index.ts";
import { guard } from "./guard.ts";
import { compactionPage } from "./pages/compaction.ts";
import { conversationPage } from "./pages/conversation.ts";
import { conversationsPage } from "./pages/conversations.ts";
import { ledgerPage } from "./pages/ledger.ts";
import { problemPage, statusOf } from "./pages/problem.ts";
import { replyPage } from "./pages/reply.ts";
import { searchPage } from "./pages/search.ts";
import { usagePage } from "./pages/usage.ts";
import type { Html } from "./parts/html.ts";
import { Query } from "./query.ts";
import { STYLESHEET } from "./styles/stylesheet.ts";

const PAGES: Record<string, (store: Store, query: Query) => Promise<Html>> = {
  "": conversationsPage,
  search: searchPage,
  conversation: conversationPage,
  compactions: ledgerPage,
  compaction: compactionPage,
  reply: replyPage,
  usage: usagePage,
};

/** Every page lies directly under the token, so links are relative and no page holds the token itself. */
export function createApp(store: Store, token: string): Hono {
  const app = new Hono().use(guard(token));
  for (const [name, render] of Object.entries(PAGES)) {
    app.get(`/:token/${name}`, async (context) =>
      context.html(await render(store, new Query(context.req.url))),
    );
  }

  return app
    .get("/:token", (context) => context.redirect(`/${token}/`))
    .get("/:token/style.css", (context) =>
      context.body(STYLESHEET, 200, { "Content-Type": "text/css; charset=utf-8" }),
    )
    .notFound((context) => showProblem(new TidemarkError("not_found", "There is no such page."), context))
    .onError(showProblem);
}

function showProblem(error: Error, context: Context): Response | Promise<Response> {
  return context.html(problemPage(error), statusOf(error));
}

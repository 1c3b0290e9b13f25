import { openStore } from "tidemark";
import { createChatHandler } from "tidemark/ai-sdk";
import { PARAMS } from "../../workloads/canned-replies.mjs";
import { storedReply } from "../../workloads/streaming.mjs";
import { sdkClient } from "./bare-sdk.mjs";

const ROUTE = "http://app.invalid/api/chat";
const messages = [{ id: "question", role: "user", parts: [{ type: "text", text: "Go on." }] }];

export async function open({ location, baseURL }) {
  const store = await openStore({ database: location, client: sdkClient(baseURL), params: PARAMS });
  const handler = createChatHandler({ conversation: (_request, id) => store.conversation(id) });
  const headers = { "content-type": "application/json" };
  const run = async (id) =>
    (await handler(new Request(ROUTE, { method: "POST", headers, body: JSON.stringify({ id, messages }) })))
      .body;
  return {
    run,
    runAlone: run,
    follow: async (id) => (await handler(new Request(`${ROUTE}/${id}/stream`))).body,
    stored: (id) => storedReply(store.conversation(id)),
    close: () => store.close(),
  };
}

import { after } from "next/server";
import { createChatHandler } from "tidemark/ai-sdk";
import { ACCOUNT, chatFor } from "../../../../lib/store";

const handler = createChatHandler({
  conversation(request, id) {
    const title = new URL(request.url).searchParams.get("title")?.slice(0, 80);
    return chatFor(id, ACCOUNT, title);
  },
  waitUntil: after,
  onError: console.error,
});

export { handler as GET, handler as POST };

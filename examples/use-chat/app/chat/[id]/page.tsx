import { toUIMessages } from "tidemark/ai-sdk";
import { Chat } from "../../../components/chat";
import type { ChatMessage } from "../../../components/message";
import { Sidebar } from "../../../components/sidebar";
import { ACCOUNT, chatFor, getStore } from "../../../lib/store";

export default async function ChatPage({ params }: { params: Promise<{ id: string }> }) {
  const { id } = await params;
  const store = await getStore();
  const chat = await chatFor(id, ACCOUNT);
  const { items } = await store.list({ account: ACCOUNT, order: "updated", preview: true });
  // The status comes first, so that a reply is either in the page or known to be on its way.
  const { turnRunning } = await chat.status();
  const page = await toUIMessages<ChatMessage>(chat, { limit: 20 });
  return (
    <>
      <Sidebar chats={items} currentId={id} />
      <Chat key={id} id={id} page={page} wasReplying={turnRunning} />
    </>
  );
}

"use client";

import { useChat } from "@ai-sdk/react";
import { DefaultChatTransport, lastAssistantMessageIsCompleteWithApprovalResponses } from "ai";
import { useRouter } from "next/navigation";
import { useEffect, useState } from "react";
import type { UIMessagePage } from "tidemark/ai-sdk";
import { Composer } from "./composer";
import { Message, textOf, type ChatMessage } from "./message";

type Page = UIMessagePage<ChatMessage>;

const SUGGESTIONS = ["Where is order 1042?", "Refund order 1042", "Tell me a story", "Show me an error"];

export function Chat({ id, page, wasReplying }: { id: string; page: Page; wasReplying: boolean }) {
  const router = useRouter();
  const [cursor, setCursor] = useState(page.next);
  const [problem, setProblem] = useState<string>();
  const chat = useChat<ChatMessage>({
    id,
    messages: page.messages,
    resume: true,
    sendAutomaticallyWhen: lastAssistantMessageIsCompleteWithApprovalResponses,
    transport: new DefaultChatTransport({
      // The first message names the chat.
      prepareSendMessagesRequest: ({ messages, trigger, messageId }) => ({
        api: `/api/chat?${new URLSearchParams({ title: textOf(messages[0]).slice(0, 80) })}`,
        body: { id, messages, trigger, messageId },
      }),
      async fetch(url, init) {
        const response = await fetch(url, init);
        // The reply ended while the page was loading, so there is nothing to resume. Fetch it instead.
        if (response.status === 204 && wasReplying) await load(null);
        return response;
      },
    }),
  });
  const { messages, status, error } = chat;
  const isBusy = status === "submitted" || status === "streaming";

  // A chat joins the sidebar once it is stored.
  const hasJustBegun = page.messages.length === 0 && status === "streaming";
  useEffect(() => {
    if (hasJustBegun) router.refresh();
  }, [hasJustBegun, router]);

  async function call(route: string, init?: RequestInit) {
    const response = await fetch(`/api/chat/${id}/${route}`, init).catch(() => undefined);
    setProblem(response?.ok ? undefined : "The server did not answer. Try again.");
    return response?.ok ? response.json() : undefined;
  }

  /** Adds the messages before a cursor. Without one, it starts again from the newest. */
  async function load(before: string | null) {
    const loaded: Page | undefined = await call(`messages?limit=20&cursor=${before ?? ""}`);
    if (!loaded) return;
    // A double click loads the same page twice.
    const isNew = (message: ChatMessage) => !loaded.messages.some((other) => other.id === message.id);
    chat.setMessages((shown) => [...loaded.messages, ...(before ? shown.filter(isNew) : [])]);
    setCursor(loaded.next);
  }

  return (
    <main>
      <div className="scroller">
        <div className="thread">
          {cursor && (
            <button className="older" onClick={() => void load(cursor)}>
              Load older messages
            </button>
          )}
          {messages.length === 0 && (
            <section className="welcome">
              <h1>How can I help?</h1>
              <p>Reload the page whenever you like, even in the middle of a reply.</p>
              {SUGGESTIONS.map((text) => (
                <button key={text} onClick={() => void chat.sendMessage({ text })}>
                  {text}
                </button>
              ))}
            </section>
          )}
          <div role="log" aria-label="Messages" aria-busy={isBusy}>
            {messages.map((message) => (
              <Message key={message.id} message={message} chat={chat} isBusy={isBusy} />
            ))}
          </div>
          {error && (
            <p className="error" role="alert">
              {error.message || "Something went wrong."}
              <button onClick={() => void chat.regenerate()}>Retry</button>
            </p>
          )}
          {problem && (
            <p className="error" role="alert">
              {problem}
            </p>
          )}
        </div>
      </div>
      <Composer
        isBusy={isBusy}
        onSend={(text, files) => void chat.sendMessage(text ? { text, files } : { files })}
        // `chat.stop()` only hangs up, and the reply would go on.
        onStop={() => void call("stop", { method: "POST" })}
      />
    </main>
  );
}

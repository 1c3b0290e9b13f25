import type { UseChatHelpers } from "@ai-sdk/react";
import { getToolName, isToolUIPart, type DynamicToolUIPart, type ToolUIPart, type UIMessage } from "ai";
import { useState } from "react";
import { submitOnEnter } from "./composer";

export type ChatMessage = UIMessage<{ stopped?: boolean }>;

interface Props {
  message: ChatMessage;
  chat: UseChatHelpers<ChatMessage>;
  isBusy: boolean;
}

export const textOf = ({ parts }: ChatMessage) =>
  parts.map((part) => (part.type === "text" ? part.text : "")).join("");

export function Message({ message, chat, isBusy }: Props) {
  const [isEditing, setEditing] = useState(false);
  const isUser = message.role === "user";
  // A newer message has denied any call that was still waiting.
  const isLast = message.id === chat.messages.at(-1)?.id;

  function save(form: FormData) {
    const files = message.parts.filter((part) => part.type === "file");
    setEditing(false);
    void chat.sendMessage({ text: form.get("text") as string, files, messageId: message.id });
  }

  // A reply that has not begun, or that failed before it could.
  if (message.parts.length === 0 && !message.metadata?.stopped) return null;
  if (isEditing) {
    return (
      <form className="composer" action={save} onKeyDown={({ key }) => key === "Escape" && setEditing(false)}>
        <textarea
          name="text"
          aria-label="Edited message"
          defaultValue={textOf(message)}
          autoFocus
          required
          onKeyDown={submitOnEnter}
        />
        <button type="button" onClick={() => setEditing(false)}>
          Cancel
        </button>
        <button className="primary" disabled={isBusy}>
          Save
        </button>
      </form>
    );
  }
  return (
    <article className={message.role} aria-label={isUser ? "You" : "Claude"}>
      {message.parts.map((part, index) => {
        if (part.type === "text") return <p key={index}>{part.text}</p>;
        if (part.type === "file") {
          return (
            <span key={index} className="file">
              {part.filename ?? part.mediaType}
            </span>
          );
        }
        if (part.type === "reasoning" && part.text) {
          return (
            <details key={index}>
              <summary>{part.state === "streaming" && isBusy && isLast ? "Thinking…" : "Reasoning"}</summary>
              {part.text}
            </details>
          );
        }
        if (!isToolUIPart(part)) return null;
        return (
          <ToolCall key={index} part={part} decide={isLast ? chat.addToolApprovalResponse : undefined} />
        );
      })}
      <footer>
        {message.metadata?.stopped && <span className="stopped">Stopped</span>}
        <button
          disabled={isBusy}
          onClick={() => (isUser ? setEditing(true) : void chat.regenerate({ messageId: message.id }))}
        >
          {isUser ? "Edit" : "Regenerate"}
        </button>
      </footer>
    </article>
  );
}

type ToolPart = ToolUIPart | DynamicToolUIPart;

function ToolCall({ part, decide }: { part: ToolPart; decide?: Props["chat"]["addToolApprovalResponse"] }) {
  const name = getToolName(part);
  return (
    <div className="tool" role="group" aria-label={name}>
      <code>
        <b>{name}</b> {JSON.stringify(part.input)}
      </code>
      {part.state === "approval-requested" && decide ? (
        <div className="approval">
          <span>This needs your approval.</span>
          <button onClick={() => void decide({ id: part.approval.id, approved: false })}>Deny</button>
          <button className="primary" onClick={() => void decide({ id: part.approval.id, approved: true })}>
            Approve
          </button>
        </div>
      ) : (
        <div>{outcomeOf(part)}</div>
      )}
    </div>
  );
}

function outcomeOf(part: ToolPart) {
  switch (part.state) {
    case "output-available": {
      const output = typeof part.output === "string" ? part.output : JSON.stringify(part.output);
      // A preliminary output is the tool's progress.
      return part.preliminary ? `${output}…` : output;
    }
    case "output-error":
      return part.errorText;
    case "approval-requested":
    case "output-denied":
      return "Denied";
    default:
      return "Working…";
  }
}

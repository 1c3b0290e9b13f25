import type { ConversationInfo } from "tidemark";

export function Sidebar({ chats, currentId }: { chats: ConversationInfo[]; currentId: string }) {
  return (
    <nav aria-label="Chats">
      <strong>Tidemark</strong>
      <a className="button" href="/">
        New chat
      </a>
      <ul>
        {chats.map(({ id, preview, metadata: { title } }) => (
          <li key={id}>
            <a href={`/chat/${encodeURIComponent(id)}`} aria-current={id === currentId ? "page" : undefined}>
              {typeof title === "string" ? title : "Untitled"}
              <small>{preview}</small>
            </a>
          </li>
        ))}
      </ul>
    </nav>
  );
}

import { convertFileListToFileUIParts, type FileUIPart } from "ai";
import { useRef, useState, type KeyboardEvent } from "react";

interface Props {
  isBusy: boolean;
  onSend: (text: string, files: FileUIPart[]) => void;
  onStop: () => void;
}

/** Enter sends, and Shift+Enter starts a line. An input method uses Enter to choose a word. */
export function submitOnEnter(event: KeyboardEvent<HTMLTextAreaElement>) {
  if (event.key !== "Enter" || event.shiftKey || event.nativeEvent.isComposing) return;
  event.preventDefault();
  event.currentTarget.form?.requestSubmit();
}

export function Composer({ isBusy, onSend, onStop }: Props) {
  const [text, setText] = useState("");
  const [files, setFiles] = useState<FileUIPart[]>([]);
  const picker = useRef<HTMLInputElement>(null);
  const canSend = !isBusy && (text.trim() !== "" || files.length > 0);

  async function attach(input: HTMLInputElement) {
    const added = await convertFileListToFileUIParts(input.files ?? undefined);
    setFiles((earlier) => [...earlier, ...added]);
    input.value = "";
  }

  return (
    <form
      className="composer"
      onSubmit={(event) => {
        event.preventDefault();
        if (!canSend) return;
        onSend(text.trim(), files);
        setText("");
        setFiles([]);
      }}
    >
      <textarea
        aria-label="Message"
        placeholder="Write a message"
        autoFocus
        value={text}
        onChange={(event) => setText(event.target.value)}
        onKeyDown={submitOnEnter}
      />
      <input
        ref={picker}
        type="file"
        accept="image/jpeg,image/png,image/gif,image/webp,application/pdf,text/*"
        multiple
        hidden
        onChange={(event) => void attach(event.target)}
      />
      <button type="button" onClick={() => picker.current?.click()}>
        Attach
      </button>
      {files.map((file, index) => (
        <button
          key={index}
          type="button"
          className="file"
          aria-label={`Remove ${file.filename}`}
          onClick={() => setFiles(files.toSpliced(index, 1))}
        >
          {file.filename} ×
        </button>
      ))}
      {isBusy ? (
        <button key="stop" type="button" className="primary" onClick={onStop}>
          Stop
        </button>
      ) : (
        <button key="send" className="primary" disabled={!canSend}>
          Send
        </button>
      )}
    </form>
  );
}

import { StreamedReply } from "../../src/anthropic/rules/streamed-reply.ts";

/** What a chat screen makes of a turn's events, with no other query: its messages, each with its seq. */
export class Screen {
  readonly messages: { seq: number; role: string; content: any }[] = [];
  readonly events: any[] = [];
  #reply: StreamedReply | undefined;

  get cursor(): string {
    return this.events.at(-1).cursor;
  }

  /** The text of the reply that is not stored yet. */
  get unfinished(): string {
    return (this.#reply?.message?.content ?? []).map((block: any) => block.text ?? "").join("");
  }

  ofType(type: string) {
    return this.events.filter((event) => event.type === type);
  }

  add(event: any) {
    this.events.push(event);
    const { type, seq } = event;
    if (type === "message_start") {
      if (this.#reply) throw new Error("A reply began inside another, with no restart.");
      this.#reply = new StreamedReply();
    }
    if (type === "input") {
      if (this.messages.at(-1)?.seq === seq && typeof event.message.content !== "string") this.messages.pop();
      this.messages.push({ seq, ...event.message });
    } else if (type === "tool_result") {
      if (this.messages.at(-1)?.seq !== seq) this.messages.push({ seq, role: "user", content: [] });
      this.messages.at(-1)!.content.push(event.result);
    } else if (type === "reply_stored") {
      this.messages.push({ seq, role: "assistant", content: this.#reply!.read()!.content });
    } else this.#reply?.add(event);
    if (type === "reply_stored" || type === "restart") this.#reply = undefined;
  }

  /** Resolves to the stream's error, if it ends in one. */
  async watch(stream: { events(): AsyncIterable<unknown> } | null): Promise<any> {
    const events = stream!.events();
    try {
      for await (const event of events) this.add(event);
    } catch (error) {
      return error;
    }
  }
}

export async function screenOf(stream: Parameters<Screen["watch"]>[0]) {
  const screen = new Screen();
  const error = await screen.watch(stream);
  if (error) throw error;
  return screen;
}

/** The stored messages, in the form that a screen has them. */
export async function storedMessages(chat: any, turnId?: string) {
  const entries = await chat.transcript();
  return entries
    .filter((entry: any) => turnId === undefined || entry.turnId === turnId)
    .map(({ seq, message }: any) => ({ seq, ...message }));
}

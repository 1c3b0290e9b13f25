import { createInterface, type Interface } from "node:readline";
import { interruption } from "../interruption.ts";

/** Lines from a person or a pipe. On a terminal, Ctrl-C leaves at a question, and otherwise stops the work. */
export class Prompt {
  readonly isInteractive: boolean = process.stdin.isTTY === true;
  readonly #reader: Interface;
  readonly #lines: AsyncIterator<string, undefined>;
  #work: AbortController | undefined;
  #isClosed = false;

  constructor() {
    // Questions go to standard error, so that the replies alone can be redirected.
    this.#reader = createInterface({
      input: process.stdin,
      ...(this.isInteractive && { output: process.stderr }),
    });
    this.#lines = this.#reader[Symbol.asyncIterator]();
    this.#reader.on("close", () => (this.#isClosed = true));
    this.#reader.on("SIGINT", () => (this.#work ? this.#work.abort() : this.close()));
    interruption.addEventListener("abort", () => {
      this.#work?.abort();
      this.close();
    });
  }

  /** The next line that is not blank; undefined at the end of the input. */
  async ask(question: string): Promise<string | undefined> {
    this.#work = undefined;
    while (!interruption.aborted) {
      if (this.isInteractive && !this.#isClosed) {
        this.#reader.setPrompt(question);
        this.#reader.prompt(true);
      }
      const { done, value } = await this.#lines.next();
      if (done) break;
      if (value.trim() !== "") return value;
    }
    if (this.isInteractive) process.stderr.write("\n");
    return undefined;
  }

  /** Aborts if the user interrupts before the next question. */
  nextInterruption(): AbortSignal {
    return (this.#work = new AbortController()).signal;
  }

  close(): void {
    this.#reader.close();
  }
}

import { InvalidArgumentError, type Command } from "commander";
import { wholeNumber } from "../arguments.ts";
import { EXIT } from "../failure.ts";
import { untilInterrupted } from "../interruption.ts";
import { action, type Invocation } from "../invocation.ts";

const DEFAULT_PORT = 4983;
const MAX_PORT = 65_535;

export function addUi(program: Command): void {
  program
    .command("ui")
    .description("browse the conversations in a web page, until Ctrl-C")
    .option("--port <n>", "0 picks a free one", parsePort, DEFAULT_PORT)
    .action(action(serve));
}

async function serve(run: Invocation, { port }: { port: number }): Promise<void> {
  const store = await run.open();
  const { startInspector } = await import("../../inspector/index.ts");
  const inspector = await startInspector(store, { port }).catch((cause: NodeJS.ErrnoException) => {
    if (cause.code !== "EADDRINUSE") throw cause;
    throw new Error(`Port ${port} is in use. Pass another --port, or 0 for a free one.`, { cause });
  });
  try {
    await run.report({ url: inspector.url }, inspector.url);
    await untilInterrupted();
    process.exitCode = EXIT.ok;
  } finally {
    await inspector.close();
  }
}

function parsePort(text: string): number {
  const port = wholeNumber(text);
  if (port > MAX_PORT) throw new InvalidArgumentError(`Give a port up to ${MAX_PORT}.`);
  return port;
}

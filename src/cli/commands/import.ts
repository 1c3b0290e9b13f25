import { createReadStream } from "node:fs";
import { addAbortSignal } from "node:stream";
import type { Command } from "commander";
import type { Conversation, Params, PlainRecord } from "../../index.ts";
import { DEFAULT_MAX_TOKENS, positiveNumber } from "../arguments.ts";
import { isTidemarkError, UsageError } from "../failure.ts";
import { readHistory } from "../import/history.ts";
import { LineError, type Located } from "../import/located.ts";
import { interruption } from "../interruption.ts";
import { action, type Invocation } from "../invocation.ts";
import { note } from "../terminal/output.ts";
import { showProgress } from "../terminal/progress.ts";
import { count } from "../terminal/words.ts";

interface Options {
  id: string;
  model?: string;
  maxTokens?: number;
}

/** The library's errors here suggest API calls, which do not help someone who is importing a file. */
const UNANSWERED_CALL = "A tool call before this message has no result. Add the result, or remove the call.";

export function addImport(program: Command): void {
  program
    .command("import")
    .summary("create a conversation from a file")
    .description(
      "Create a conversation, all or nothing, from a Messages array, a request body, JSON Lines of " +
        "messages, the AI SDK's UIMessages, an export, or a Claude Code log.",
    )
    .argument("<file>", 'in UTF-8; "-" for standard input')
    .requiredOption("--id <id>", "the id of the new conversation")
    .option("--model <model>", "the model that continues and summarizes it")
    .option("--max-tokens <n>", `the longest reply (default: ${DEFAULT_MAX_TOKENS})`, positiveNumber)
    .action(action(importFile));
}

async function importFile(run: Invocation, file: string, options: Options): Promise<void> {
  const { id } = options;
  // The file comes first, so that a mistyped name leaves no empty database behind.
  const input = file === "-" ? process.stdin : createReadStream(file);
  const history = await readHistory(addAbortSignal(interruption, input));
  const params = chooseParams(run.config.params, history.params, options);

  const store = await run.open({ schema: run.config.schema ?? "migrate" });
  const chat = store.conversation(id, { params });
  const { seq } = await importRecords(chat, history.records);

  const { model } = await chat.status();
  const warnings = [...history.warnings];
  if (model === null) warnings.push("It has no model, so sweeps will pass it over. --model gives it one.");
  else if (options.model && model !== options.model) {
    warnings.push("An export keeps its model, despite --model.");
  }
  for (const warning of warnings) note(`warning: ${warning}`);
  await run.report({ id, seq, warnings }, `Imported ${JSON.stringify(id)}, up to #${seq}.`);
}

/** Flags override the file's settings, which override the config's. */
function chooseParams(config: Params = {}, file: Params, flags: Options): Params | undefined {
  const model = flags.model ?? file.model ?? config.model;
  const max_tokens = flags.maxTokens ?? file.max_tokens ?? config.max_tokens ?? DEFAULT_MAX_TOKENS;
  if (model !== undefined) return { ...file, model, max_tokens };
  if (file.system === undefined && file.tools === undefined && flags.maxTokens === undefined) {
    return undefined;
  }
  throw new UsageError("A system prompt, tools and --max-tokens are stored only with a model. Pass --model.");
}

/** The library knows a record by its index, and the user by its line. */
async function importRecords(chat: Conversation, records: AsyncIterable<Located>): Promise<{ seq: number }> {
  const lines: number[] = [];
  async function* values(): AsyncGenerator<PlainRecord> {
    for await (const { line, value } of records) {
      interruption.throwIfAborted();
      showProgress(`Read ${count(lines.push(line), "record")}`);
      // The library checks each one.
      yield value as PlainRecord;
    }
  }
  try {
    return await chat.import(values());
  } catch (error) {
    if (!isTidemarkError(error) || typeof error.details.index !== "number") throw error;
    const { index } = error.details;
    const line = lines[index]!;
    const first = lines.indexOf(line);
    const sharesLine = first !== lines.lastIndexOf(line);
    const problem = error.code === "tool_calls_pending" ? UNANSWERED_CALL : error.message;
    throw new LineError(line, problem, sharesLine ? index - first + 1 : undefined);
  }
}

import type { Command } from "commander";
import type { Explanation } from "../../index.ts";
import { positiveNumber } from "../arguments.ts";
import { action, type Invocation } from "../invocation.ts";
import { entryText, indent } from "../terminal/message-text.ts";
import { fields } from "../terminal/table.ts";
import { count } from "../terminal/words.ts";

export function addExplain(program: Command): void {
  program
    .command("explain")
    .description("show what the model saw when it wrote a reply")
    .argument("<id>")
    .argument("<seq>", "the reply's number, as `show` prints it", positiveNumber)
    .action(action(explain));
}

async function explain(run: Invocation, id: string, seq: number): Promise<void> {
  const explanation = await (await run.openExisting(id)).explain(seq);
  await run.report(explanation, describe(explanation));
}

function describe(explanation: Explanation): string {
  const { reply, compaction, messages, params } = explanation;
  const system = params?.system;
  const systemText = typeof system === "string" ? system : system?.map(({ text }) => text).join("\n");
  const covered = compaction?.watermark ? `messages up to #${compaction.watermark}` : "an imported history";
  const sections = [
    `${overview(explanation)}\n`,
    systemText && `System prompt\n${indent(systemText)}\n`,
    compaction && `Summary, in place of ${covered}\n${indent(compaction.summary ?? "")}\n`,
    `Read verbatim: ${count(messages.length, "message")}\n`,
    ...messages.map(entryText),
    "The reply\n",
    entryText(reply),
  ];
  return sections.filter(Boolean).join("\n").trimEnd();
}

function overview({ params, restated, droppedMedia, thinkingFloor }: Explanation): string {
  const tools = params?.tools?.map((tool) => ("name" in tool ? tool.name : tool.type));
  return fields({
    Model: params?.model ?? "not recorded",
    Tools: tools?.join(", ") || undefined,
    Restated: restated.map((seq) => `#${seq}`).join(", ") || undefined,
    "Media left out": droppedMedia.map(({ seq, type }) => `${type} in #${seq}`).join(", ") || undefined,
    "Thinking left out": thinkingFloor > 0 ? `up to #${thinkingFloor}` : undefined,
  });
}

import type { BetaRunnableTool } from "@anthropic-ai/sdk/lib/tools/BetaRunnableTool";
import type { BetaRunnableToolset } from "@anthropic-ai/sdk/lib/tools/BetaRunnableToolset";
import type { BetaToolUnion } from "@anthropic-ai/sdk/resources/beta/messages/messages";
import { toolChanges } from "../../anthropic/rules/betas.ts";
import type { Request } from "../../history/build-request.ts";
import type { ToolCall } from "../../history/row.ts";

/** A definition, or one of the SDK's runnable tools or toolsets. */
export type Tool = BetaToolUnion | BetaRunnableTool | BetaRunnableToolset;

export function isRunnable(tool: Tool): boolean {
  return "run" in tool;
}

/** The code that serves a call, if the application gave any. */
export function runnerFor(tools: readonly Tool[], call: ToolCall): BetaRunnableTool | undefined {
  const tool = tools.find((candidate) => isRunnable(candidate) && nameOf(candidate) === calledName(call));
  if (!tool || !call.toolset_name) return tool as BetaRunnableTool | undefined;
  const toolset = tool as BetaRunnableToolset;
  return { run: (_input, context) => toolset.run(context!, call) } as BetaRunnableTool;
}

/** Whether the request offered the called tool. A model may invent one, or call one that was removed. */
export function wasOffered(request: Request, call: ToolCall): boolean {
  const name = calledName(call);
  let offered = request.tools?.some((tool) => nameOf(tool) === name) ?? false;
  for (const [index, message] of request.messages.entries()) {
    if (index > 0 && message.role !== "system") continue;
    for (const { type, tool } of toolChanges(message)) {
      const changed =
        tool.type === "tool_definition"
          ? nameOf(tool.definition)
          : tool.type === "tool_reference" && tool.name;
      if (changed === name) offered = type === "tool_addition";
    }
  }
  return offered;
}

/** A toolset and its members go by a family name, which cannot clash with a tool's once it is prefixed. */
export function nameOf(tool: Tool): string {
  return "name" in tool ? tool.name : `toolset:${tool.type.replace(/_toolset.*$/, "")}`;
}

export function calledName(call: ToolCall): string {
  return call.toolset_name ? `toolset:${call.toolset_name}` : call.name;
}

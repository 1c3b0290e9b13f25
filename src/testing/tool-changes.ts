import { refuse } from "./api-error.ts";
import { type Block, type Body, isToolChange, leadingSummary, placeBlocks } from "./wire.ts";

/**
 * The fewest additions and removals that turn `tools` into the set in effect at the end of the history.
 * Refuses a change that refers to a tool nobody has defined.
 */
export function netToolChanges(body: Body): Block[] {
  const declared = new Map((body.tools ?? []).map((tool) => [tool.name, tool]));
  const inlineDefinitions = new Map<string, Block>();
  const net = new Map<string, Block>();

  function apply({ cache_control: _marker, ...change }: Block): void {
    const name = toolName(change);
    const isAddition = change.type === "tool_addition";
    if (change.tool?.definition) inlineDefinitions.set(name, change);
    const definition = inlineDefinitions.get(name);
    const declaration = declared.get(name);
    const restoresDeclaredSet = isAddition
      ? declaration && !declaration.defer_loading && !definition
      : definition && !declaration;
    net.delete(name);
    if (!restoresDeclaredSet) net.set(name, isAddition ? (definition ?? change) : change);
  }

  leadingSummary(body.messages)?.tool_changes?.forEach(apply);
  for (const { block, path } of body.messages.flatMap(placeBlocks)) {
    if (!isToolChange(block)) continue;
    const name = toolName(block);
    if (block.tool?.type === "tool_reference" && !declared.has(name) && !inlineDefinitions.has(name)) {
      refuse(`${path}: no tool named \`${name}\` is defined`, "tool_reference_unresolved");
    }
    apply(block);
  }
  return [...net.values()];
}

function toolName({ tool }: Block): string {
  return [tool?.server_name, tool?.definition?.name ?? tool?.name].filter(Boolean).join("/");
}

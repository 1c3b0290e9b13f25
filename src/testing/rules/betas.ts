import { refuse } from "../api-error.ts";
import { type Body, isSignedSummary, isToolChange, type PlacedBlock, placeBlocks } from "../wire.ts";

/** The `anthropic-beta` values that the fake knows. */
export const BETA = {
  compaction: "compact-2026-09-04",
  thresholdCompaction: "compact-2026-01-12",
  inlineTools: "inline-tools-2026-09-15",
  toolChanges: "mid-conversation-tool-changes-2026-07-01",
  clearAt: "mid-conversation-system-clear-at-2026-08-21",
  thinkingBinding: "thinking-binding-controls-2026-08-01",
} as const;

/** Checks that the request carries every beta that its parameters and its history call for. */
export function checkBetas(body: Body, betas: string[]): void {
  if (body.compaction) requireBeta(betas, BETA.compaction, "compaction");
  if (body.thinking?.block_binding) requireBeta(betas, BETA.thinkingBinding, "thinking.block_binding");
  for (const [index, message] of body.messages.entries()) {
    if (message.clear_at) requireBeta(betas, BETA.clearAt, `messages.${index}.clear_at`);
    for (const placed of placeBlocks(message, index)) {
      if (placed.block.type === "compaction") checkCompactionBlock(placed, betas);
      if (isToolChange(placed.block)) checkToolChange(placed, betas);
    }
  }
}

function checkCompactionBlock({ block, path }: PlacedBlock, betas: string[]): void {
  const signed = isSignedSummary(block);
  if (!betas.includes(signed ? BETA.compaction : BETA.thresholdCompaction)) {
    if (betas.includes(BETA.compaction)) {
      refuse(`${path}: \`compaction\` block has no \`signature\``, "compaction_signature_invalid");
    }
    // Like the real API's, this message gives no hint that a header is missing.
    refuse(`${path}: Input tag 'compaction' found using 'type' does not match any of the expected tags`);
  }
  if (block.tool_changes?.length) requireBeta(betas, BETA.inlineTools, `${path}.tool_changes`);
}

function checkToolChange({ block, path }: PlacedBlock, betas: string[]): void {
  const byReference = block.tool?.type !== "tool_definition";
  if (!(byReference && betas.includes(BETA.toolChanges))) requireBeta(betas, BETA.inlineTools, path);
}

function requireBeta(betas: string[], beta: string, path: string): void {
  if (!betas.includes(beta)) refuse(`${path}: this field requires anthropic-beta: ${beta}`);
}

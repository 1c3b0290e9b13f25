import { readdirSync, readFileSync } from "node:fs";
import { basename, join } from "node:path";

/** One request to the live API and its answer: `response` when plain, `sse` when streamed. */
export interface Exchange {
  path: string;
  /** Null when the recorder did not keep the header. */
  betas: string[] | null;
  request: any;
  status: number;
  response?: any;
  sse?: string;
}

/** The exchanges of one file, which are not always one conversation. */
export interface Recording {
  name: string;
  exchanges: Exchange[];
}

/**
 * Traffic of the live API, from the folder that TIDEMARK_TEST_RECORDINGS names; empty when it is unset.
 * The files belong to other projects, which is why they are not in this repository.
 */
export const recordings: Recording[] = readRecordings(process.env.TIDEMARK_TEST_RECORDINGS);

function readRecordings(folder: string | undefined): Recording[] {
  if (!folder) return [];
  const files = readdirSync(folder).filter((file) => file.endsWith(".json"));
  if (files.length === 0) {
    throw new Error(`TIDEMARK_TEST_RECORDINGS is ${folder}, which holds no .json files.`);
  }
  return files.sort().map((file) => ({
    name: basename(file, ".json"),
    exchanges: JSON.parse(readFileSync(join(folder, file), "utf8")).exchanges,
  }));
}

/** One recorder redacted the id in a server tool's result but not in the call before it. */
export function repairRedactedIds(messages: any[]): any[] {
  const repair = (block: any, index: number, blocks: any[]) => {
    const call = blocks[index - 1];
    const isRedacted = call?.type.endsWith("_tool_use") && block.tool_use_id?.includes("REDACTED");
    return isRedacted ? { ...block, tool_use_id: call.id } : block;
  };
  return messages.map((message) =>
    Array.isArray(message.content) ? { ...message, content: message.content.map(repair) } : message,
  );
}

import { digest, omit } from "./json.ts";
import {
  blocksOf,
  contentOf,
  isMedia,
  isToolResult,
  mapBlocks,
  nestedBlocksOf,
  textBlock,
  withContent,
  withNested,
  type Block,
  type Message,
} from "./row.ts";

/** Something that is stored, but that the API refuses. It applies to the rows that existed at the time. */
export type Withheld =
  | { readonly reason: "unreadable_media"; readonly digest: string; readonly throughSeq: number }
  /** A field of a message, or of a block of type `blockType`. */
  | {
      readonly reason: "unknown_field";
      readonly field: string;
      readonly blockType?: string;
      readonly throughSeq: number;
    }
  /** The addition or removal of a tool that is no longer defined. */
  | { readonly reason: "unknown_tool"; readonly name: string; readonly throughSeq: number }
  | { readonly reason: "too_large"; readonly seq: number };

const UNREADABLE = textBlock("[An attachment was here, but it could not be read.]");
const TOO_LARGE = "[This was too large to fit in the context window, and has been left out.]";

export function mediaDigest(block: Block): string {
  return digest("source" in block ? block.source : block);
}

export function referencedTool(block: Block): string | undefined {
  const isChange = block.type === "tool_addition" || block.type === "tool_removal";
  return isChange && block.tool.type === "tool_reference" ? block.tool.name : undefined;
}

/** The message without what is withheld from it; the same object if that is nothing. */
export function withhold(message: Message, seq: number, item: Withheld): Message {
  if (item.reason === "too_large") return seq === item.seq ? asNote(message) : message;
  if (seq > item.throughSeq) return message;
  if (item.reason === "unreadable_media") {
    return mapEveryBlock(message, (block) =>
      isMedia(block) && mediaDigest(block) === item.digest ? UNREADABLE : block,
    );
  }
  if (item.reason === "unknown_tool") {
    const kept = blocksOf(message).filter((block) => referencedTool(block) !== item.name);
    return kept.length < blocksOf(message).length ? withContent(message, kept) : message;
  }
  const { field, blockType } = item;
  const strip = <T extends object>(value: T): T =>
    Object.hasOwn(value, field) ? (Object.freeze(omit(value, field)) as T) : value;
  return blockType
    ? mapEveryBlock(message, (block) => (block.type === blockType ? strip(block) : block))
    : strip(message);
}

/** Each call still needs its result. */
function asNote(message: Message): Message {
  const results = contentOf(message).filter(isToolResult);
  const notes = results.map((result) =>
    Object.freeze({ ...omit(result, "status"), content: TOO_LARGE, is_error: true }),
  );
  return withContent(message, notes.length > 0 ? notes : [textBlock(TOO_LARGE)]);
}

function mapEveryBlock(message: Message, change: (block: Block) => Block): Message {
  const blocks = mapBlocks(blocksOf(message), (block) =>
    change(withNested(block, mapBlocks(nestedBlocksOf(block), change))),
  );
  return blocks === blocksOf(message) ? message : withContent(message, blocks);
}

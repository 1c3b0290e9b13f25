import { TidemarkError } from "../../errors.ts";
import type { Block, Message } from "../../index.ts";
import type { PartLayout } from "./notes.ts";
import type { UIPart } from "./protocol.ts";

const IMAGE_TYPES = ["image/jpeg", "image/png", "image/gif", "image/webp"];
/** Browsers give the last three to text files too, such as Markdown and CSV. Decoding tells whether it is one. */
const TEXT_TYPES = /^text\/|^application\/(?:json|xml|yaml|octet-stream|vnd\.ms-excel)$|^$/;
const DATA_URL_START = /^data:[^,]{0,200};base64,/;
const utf8 = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });

/**
 * A user's parts as blocks for the model, and what it takes to turn those back into the same parts. A file that the
 * model cannot read is refused, or with `keepsUnreadable` only shown.
 */
export function blocksOfParts(
  parts: readonly UIPart[],
  { keepsUnreadable = false } = {},
): { content: Block[]; layout: PartLayout[] } {
  const content: Block[] = [];
  const layout = parts.map((part, index): PartLayout => {
    try {
      const { block, shown } = readPart(part, `parts[${index}]`);
      return block ? { part: shown, block: content.push(block) - 1 } : { part: shown };
    } catch (error) {
      if (keepsUnreadable && part.type === "file") return { part };
      throw error;
    }
  });
  return { content, layout };
}

function readPart(part: UIPart, subject: string): { block?: Block; shown: UIPart } {
  if (part.type.startsWith("data-")) return { shown: part };
  if (part.type === "file") return readFile(part, subject);
  const { text } = part;
  if (part.type !== "text" || typeof text !== "string") throw badPart(subject, "is neither text nor a file");
  // The API refuses blank text, and a form sends it beside a file.
  return text.trim()
    ? { block: { type: "text", text }, shown: { type: "text" } }
    : { shown: { type: "text", text } };
}

export function partsOfInput(message: Message, layout: readonly PartLayout[] | undefined): UIPart[] {
  const { content } = message;
  const blocks: readonly Block[] =
    typeof content === "string" ? [{ type: "text", text: content }] : (content ?? []);
  const said = blocks.filter(({ type }) => type !== "tool_result");
  if (!layout) return said.flatMap((block) => partOfBlock(block) ?? []);
  return layout.map(({ part, block }) => {
    const fromBlock = block === undefined ? undefined : partOfBlock(said[block]!);
    // The layout has the start of a data URL as the browser wrote it.
    const url = typeof part.url === "string" && {
      url: part.url + String(fromBlock?.url).replace(DATA_URL_START, ""),
    };
    return fromBlock ? { ...fromBlock, ...part, ...url } : part;
  });
}

/** A URL is passed on for the API to fetch. We never fetch one. */
function readFile({ url, mediaType, filename }: UIPart, subject: string): { block: Block; shown: UIPart } {
  if (typeof url !== "string" || typeof mediaType !== "string") {
    throw badPart(subject, "is a file with no `url` or `mediaType`");
  }
  const type = mediaType.split(";")[0]!.trim().toLowerCase();
  const isText = TEXT_TYPES.test(type);
  if (!isText && !IMAGE_TYPES.includes(type) && type !== "application/pdf") {
    throw badPart(
      subject,
      "is a file that the model cannot read. It reads JPEG, PNG, GIF, WebP, PDF and text",
    );
  }
  const [start] = DATA_URL_START.exec(url) ?? [];
  if (!start && (isText || !/^https?:\/\//i.test(url))) {
    throw badPart(subject, "needs a base64 data URL, or for an image or a PDF an http(s) one");
  }
  const data = url.slice(start?.length);
  if (start && (!data || /[^A-Za-z0-9+/=]/.test(data))) {
    throw badPart(subject, "is a file that is empty, or not base64");
  }

  const source = !start
    ? { type: "url", url }
    : isText
      ? { type: "text", media_type: "text/plain", data: decodeText(data, subject) }
      : { type: "base64", media_type: type, data };
  const name = typeof filename === "string" ? filename : undefined;
  const block = type.startsWith("image/")
    ? { type: "image", source }
    : { type: "document", source, ...(name && { title: name.slice(0, 200) }) };
  return { block: block as Block, shown: { type: "file", mediaType, filename: name, url: start } };
}

function decodeText(base64: string, subject: string): string {
  try {
    return utf8.decode(Buffer.from(base64, "base64"));
  } catch {
    throw badPart(subject, "is not text in UTF-8. Save it as that, or as a PDF");
  }
}

/** Undefined for a block that a chat screen has no part for. */
function partOfBlock(block: Block): UIPart | undefined {
  if (block.type === "text") return { type: "text", text: block.text };
  if (block.type !== "image" && block.type !== "document") return undefined;
  const { source } = block;
  const file = { type: "file", ...("title" in block && block.title && { filename: block.title }) };
  if (source.type === "url") {
    return { ...file, mediaType: block.type === "image" ? "image/*" : "application/pdf", url: source.url };
  }
  if (source.type !== "base64" && source.type !== "text") return undefined;
  const data = source.type === "text" ? Buffer.from(source.data).toString("base64") : source.data;
  return { ...file, mediaType: source.media_type, url: `data:${source.media_type};base64,${data}` };
}

function badPart(subject: string, problem: string): TidemarkError {
  return new TidemarkError("invalid_message", `The message's ${subject} ${problem}.`);
}

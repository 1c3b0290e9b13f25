import { brief, counted } from "../format.ts";
import { badge } from "./facts.ts";
import { html, type Html } from "./html.ts";
import { fold, foldedText, jsonFold, wholeText } from "./text.ts";

/** Rows keep whatever they were given, so no field is trusted to have the type that the SDK declares. */
type Fields = Readonly<Record<string, unknown>>;

const SHOWN_BLOCKS = 200;
/** SVG is not among them: it is a document, which can hold scripts and links. */
const RASTER_TYPES = new Set(["image/png", "image/jpeg", "image/gif", "image/webp"]);
const BASE64 = /^[A-Za-z0-9+/]+={0,2}$/;
/** About 5 MB of image. */
const SHOWN_BASE64_LENGTH = 7_000_000;

/** A message's content, or a tool result's: a string, or blocks of any type. */
export function content(value: unknown, showText: (text: string) => Html = foldedText): Html {
  if (typeof value === "string") return showText(value);
  if (!Array.isArray(value)) return jsonFold("Content", value);
  const omitted = value.length - SHOWN_BLOCKS;
  return html`${value.slice(0, SHOWN_BLOCKS).map((each) => block(fieldsOf(each), showText))}
  ${omitted > 0 && html`<p class="quiet">Cut short by ${counted(omitted, "block")}. An export has them all.</p>`}`;
}

function block(fields: Fields, showText: (text: string) => Html): Html {
  const type = textOf(fields.type);
  switch (type) {
    case "text":
      return html`${showText(textOf(fields.text))}${Array.isArray(fields.citations) && fields.citations.length > 0 && jsonFold("Citations", fields.citations)}`;
    case "thinking":
      return thinking(textOf(fields.thinking));
    case "redacted_thinking":
      return thinking("");
    case "compaction":
      return html`<div class="summary">
        <span class="label">Summary</span>${foldedText(textOf(fields.content))}
      </div>`;
    case "tool_use":
    case "server_tool_use":
    case "mcp_tool_use":
      return jsonFold(html`Calls <code>${textOf(fields.name)}</code>`, fields.input);
    case "tool_result":
    case "mcp_tool_result":
      return toolResult(fields);
    case "image":
      return image(fieldsOf(fields.source));
    case "document":
      return attachment(`Document ${textOf(fields.title)}`.trim(), fieldsOf(fields.source));
    default:
      return jsonFold(type || "Block", fields);
  }
}

function thinking(text: string): Html {
  return text ? fold("Thinking", text, wholeText(text)) : note("Thinking", "not readable");
}

function toolResult({ content: result = "", is_error: isError }: Fields): Html {
  const preview = Array.isArray(result)
    ? result
        .map(fieldsOf)
        .map(({ text, type }) => textOf(text) || `[${textOf(type)}]`)
        .join(" ")
    : textOf(result);
  const label = html`Result ${isError === true && badge("error", "bad")}`;
  return fold(
    label,
    preview,
    content(result, (text) => wholeText(text, "code")),
  );
}

function image(source: Fields): Html {
  const [mediaType, data] = [textOf(source.media_type), textOf(source.data)];
  const isShown = RASTER_TYPES.has(mediaType) && data.length <= SHOWN_BASE64_LENGTH && BASE64.test(data);
  return isShown
    ? html`<img src="data:${mediaType};base64,${data}" alt="Attached image" />`
    : attachment("Image", source);
}

/** Says what an attachment is. Its URL stays text, because following it would tell its host who is reading. */
function attachment(label: string, source: Fields): Html {
  const data = textOf(source.data);
  switch (source.type) {
    case "text":
      return fold(label, data, wholeText(data));
    case "base64":
      return note(
        label,
        `${textOf(source.media_type)}, ${brief(Math.floor(data.length * 0.75))} bytes, not shown`,
      );
    case "url":
      return fold(`${label} at a URL`, textOf(source.url), wholeText(textOf(source.url), "code"));
    default:
      return jsonFold(label, source);
  }
}

function note(label: string, text: string): Html {
  return html`<p class="note"><span class="label">${label}</span> ${text}</p>`;
}

function fieldsOf(value: unknown): Fields {
  return typeof value === "object" && value !== null ? (value as Fields) : {};
}

function textOf(value: unknown): string {
  return typeof value === "string" ? value : "";
}

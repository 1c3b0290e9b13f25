// Each kind of content is a function from a position to the message there. Users have the even positions.
import { createHash } from "node:crypto";

const ENGLISH = "order invoice refund account shipping the a of to and please check status we will update";
const NON_LATIN = "注文 請求書 返金を確認します заказ возврат спасибо طلب فاتورة शिपिंग 환불 📦";
const IMAGE_BYTES = 100_000;

/** Exactly 1,000 bytes of text. Every target is set for this. */
export const prose = (n) => textMessage(n, words(ENGLISH, n, 1000));

export const shortChat = (n) => textMessage(n, words(ENGLISH, n, 60));

export const nonLatin = (n) => textMessage(n, words(NON_LATIN, n, 450).toWellFormed());

/** After the first question, every reply calls a tool and every user message is its result. */
export function toolHeavy(n) {
  if (n === 0) return shortChat(n);
  const orders = Array.from({ length: 12 }, (_, line) => ({
    id: n * 100 + line,
    note: words(ENGLISH, n + line, 20),
    total: { amount: line * 19.99, currency: "EUR" },
    tags: ["paid", "shipped"],
  }));
  const block =
    n % 2
      ? { type: "tool_use", id: `toolu_${n}`, name: "update_orders", input: { orders } }
      : { type: "tool_result", tool_use_id: `toolu_${n - 1}`, content: JSON.stringify(orders) };
  return { role: roleAt(n), content: [block] };
}

/** Every tenth message carries 100 KB that, like a real image, does not compress. */
export function images(n) {
  const message = shortChat(n);
  if (n % 10) return message;
  const data = createHash("shake256", { outputLength: IMAGE_BYTES }).update(String(n)).digest("base64");
  const image = { type: "image", source: { type: "base64", media_type: "image/png", data } };
  return { ...message, content: [image, ...message.content] };
}

export const history = (length, content = prose) => Array.from({ length }, (_, n) => content(n));

export const textAt = (n) => prose(n).content[0].text;

const roleAt = (n) => (n % 2 ? "assistant" : "user");

const textMessage = (n, text) => ({ role: roleAt(n), content: [{ type: "text", text }] });

function words(vocabulary, seed, length) {
  const choices = vocabulary.split(" ");
  const picked = [`#${seed}`];
  for (let state = seed + 1, size = 0; size < length; size += picked.at(-1).length + 1) {
    state = (state * 48271) % 2147483647;
    picked.push(choices[state % choices.length]);
  }
  return `${picked.join(" ").slice(0, length - 1)}.`;
}

export { createChatHandler } from "./handler.ts";
export { toUIMessages } from "./to-ui-messages.ts";
export type { ChatHandler, ChatHandlerOptions } from "./handler.ts";
export type { UIMessage, UIPart } from "./protocol.ts";
export type { UIMessagePage, UIPageOptions } from "./to-ui-messages.ts";

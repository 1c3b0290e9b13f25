import { setTimeout as sleep } from "node:timers/promises";
import { betaTool } from "@anthropic-ai/sdk/helpers/beta/json-schema";
import type { ToolContext } from "tidemark";

const inputSchema = {
  type: "object",
  properties: { order: { type: "integer" } },
  required: ["order"],
} as const;

/** Stands in for slow work. The browser shows each step as it begins. */
async function pretend(context: unknown, ...steps: string[]) {
  for (const step of steps) {
    (context as ToolContext).progress(step);
    await sleep(700);
  }
}

export const tools = [
  betaTool({
    name: "track_order",
    description: "Says where an order is.",
    inputSchema,
    async run({ order }, context) {
      await pretend(context, "Finding the order", "Asking the courier");
      return `Order ${order} is held at the depot in Leeds, with a damaged box.`;
    },
  }),
  betaTool({
    name: "refund_order",
    description: "Refunds an order in full.",
    inputSchema,
    async run({ order }, context) {
      await pretend(context, "Checking the payment", "Sending the money");
      return `Refunded £24.00 for order ${order}.`;
    },
  }),
];

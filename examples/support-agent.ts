// A support agent with tools, refunds that wait for approval, a pinned policy, and recall of what was summarized.
import { betaZodTool } from "@anthropic-ai/sdk/helpers/beta/zod";
import { openStore, recallTool, type Client, type DatabaseSource, type Decision } from "tidemark";
import { z } from "zod";

export interface Shop {
  refundPolicy: string;
  findOrder(orderId: string): Promise<object>;
  refund(orderId: string): Promise<void>;
}

export async function openSupportAgent(client: Client, database: DatabaseSource, shop: Shop) {
  const findOrder = betaZodTool({
    name: "find_order",
    description: "Looks up an order.",
    inputSchema: z.object({ orderId: z.string() }),
    run: async ({ orderId }) => JSON.stringify(await shop.findOrder(orderId)),
  });
  const refund = betaZodTool({
    name: "refund",
    description: "Refunds an order in full.",
    inputSchema: z.object({ orderId: z.string() }),
    run: async ({ orderId }) => {
      await shop.refund(orderId);
      return "Refunded.";
    },
  });

  const store = await openStore({
    client,
    database,
    params: {
      model: "claude-opus-5-5",
      max_tokens: 4096,
      system: "You help customers with their orders. Follow the refund policy.",
      tools: [findOrder, refund, recallTool()],
    },
    needsApproval: (call) => call.name === refund.name,
  });

  /** A summary would lose the document, so it is pinned. The key makes a second call harmless. */
  async function openTicket(ticket: string) {
    const source = { type: "text", media_type: "text/plain", data: shop.refundPolicy } as const;
    await store
      .conversation(ticket)
      .append(
        { role: "user", content: [{ type: "document", title: "Refund policy", source }] },
        { pin: true, key: "refund-policy" },
      );
  }

  /** Stops at `"tool_use"` if a refund awaits approval. Until it is decided, new input needs `decisions`. */
  const ask = (ticket: string, question: string) => store.conversation(ticket).send(question);

  const awaitingApproval = (ticket: string) => store.conversation(ticket).pending();

  /** Any process may decide, at any later time. The turn then carries on. */
  const decide = (ticket: string, decisions: Record<string, Decision>) =>
    store.conversation(ticket).send(undefined, { decisions });

  return { store, openTicket, ask, awaitingApproval, decide };
}

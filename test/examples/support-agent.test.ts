import { createFakeApi } from "tidemark/testing";
import { expect, onTestFinished, test, vi } from "vitest";
import { openSupportAgent } from "../../examples/support-agent.ts";
import { call, text } from "../support/messages.ts";

const POLICY = "Refunds are given within 30 days.";

async function start() {
  const api = createFakeApi();
  const shop = {
    refundPolicy: POLICY,
    findOrder: async () => ({ state: "lost" }),
    refund: vi.fn(async () => {}),
  };
  const agent = await openSupportAgent(api.client, ":memory:", shop);
  onTestFinished(async () => {
    await agent.store.close();
    expect(api.requests.filter((request) => request.refused)).toEqual([]);
  });
  await agent.openTicket("ticket");
  return { api, shop, agent, lastSent: () => JSON.stringify(api.requests.at(-1)!.body.messages) };
}

test("looks an order up at once, and refunds it only after approval", async () => {
  const { api, shop, agent, lastSent } = await start();
  api.reply(
    [call("find", "find_order", { orderId: "7" })],
    [call("pay", "refund", { orderId: "7" })],
    "Done.",
  );

  expect((await agent.ask("ticket", "Where is order 7?")).stop_reason).toBe("tool_use");
  expect(lastSent()).toContain("lost");
  expect(await agent.awaitingApproval("ticket")).toMatchObject([{ id: "pay", name: "refund" }]);
  expect(shop.refund).not.toHaveBeenCalled();

  expect((await agent.decide("ticket", { pay: true })).content).toEqual([text("Done.")]);
  expect(shop.refund).toHaveBeenCalledExactlyOnceWith("7");
});

test("tells the model why a refund was denied", async () => {
  const { api, shop, agent, lastSent } = await start();
  api.reply([call("pay", "refund", { orderId: "7" })]);
  await agent.ask("ticket", "Refund order 7");

  await agent.decide("ticket", { pay: { deny: "Past 30 days" } });

  expect(lastSent()).toContain("Past 30 days");
  expect(shop.refund).not.toHaveBeenCalled();
});

test("after a compaction the policy is still sent, and the rest can be recalled", async () => {
  const { api, agent, lastSent } = await start();
  await agent.ask("ticket", "My parcel number is ZX-4410.");
  await agent.store.conversation("ticket").compact();

  await agent.ask("ticket", "Any news?");
  expect(lastSent()).toContain(POLICY);
  expect(lastSent()).not.toContain("ZX-4410");

  api.reply([call("reread", "recall", { words: "parcel" })]);
  await agent.ask("ticket", "Which number did I give you?");
  expect(lastSent()).toContain("ZX-4410");
});

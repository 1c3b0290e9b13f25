import { createFakeApi } from "tidemark/testing";
import { expect, test } from "vitest";
import { call } from "../support/messages.ts";
import { checkLive, LOCKER_CODE } from "./live.ts";

const log = () => {};

/** A model that calls the tool, and from then on repeats the code for as long as it is sent. */
function createModel() {
  const api = createFakeApi({
    respond: ({ kind, body }) => {
      const asked = kind === "summary" || JSON.stringify(body.messages.at(-1)).includes("locker code");
      return asked && JSON.stringify(body.messages).includes(LOCKER_CODE) ? LOCKER_CODE : undefined;
    },
  });
  api.reply([call("open", "open_booking")]);
  return api;
}

test("the live steps pass on the fake API", async () => {
  const api = createModel();
  await checkLive(api.client, { log });

  expect(api.billed).toMatchObject({ turns: 5, summaries: 2 });
  expect(api.batches).toEqual([]);
  expect(api.requests.filter((request) => request.refused)).toEqual([]);
});

test("they fail if a summary loses the fact", async () => {
  const api = createModel();
  api.summary("Some arithmetic.");
  await expect(checkLive(api.client, { log })).rejects.toThrow("The fact was lost");
});

test("they fail if thinking is dropped", async () => {
  const api = createModel();
  const message =
    "messages.2.content.0: Invalid `signature` in `thinking` block. The block is bound to a different conversation.";
  const failAfterSwap = (line: string) => line.includes("keeps a turn") && api.fail({ status: 400, message });
  await expect(checkLive(api.client, { log: failAfterSwap })).rejects.toThrow("Thinking was dropped");
});

test("the batch step collects one summary", async () => {
  const api = createModel();
  await Promise.all([
    checkLive(api.client, { log, batch: { pollMs: 10, polls: 2000 } }),
    expect
      .poll(() => api.batches)
      .toHaveLength(1)
      .then(() => api.batches[0]!.end()),
  ]);
  expect(api.billed).toMatchObject({ turns: 6, summaries: 3 });
});

test("and gives up on a batch that does not end", async () => {
  const steps = checkLive(createModel().client, { log, batch: { pollMs: 1, polls: 2 } });
  await expect(steps).rejects.toThrow("has not ended");
});

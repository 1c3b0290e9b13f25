// As in the AI SDK's guide to resuming streams, without its storing of messages.
import { streamText } from "ai-7";
import { createAnthropic } from "ai-7-anthropic";
import { createClient } from "redis";
import { createResumableStreamContext } from "resumable-stream";
import { PARAMS } from "../../workloads/canned-replies.mjs";

export async function open({ location, baseURL }) {
  const model = createAnthropic({ apiKey: "dummy-key", baseURL })(PARAMS.model);
  const [publisher, subscriber] = await Promise.all(
    [1, 2].map(() => createClient({ url: location }).connect()),
  );
  const context = createResumableStreamContext({ waitUntil: null, publisher, subscriber });
  const ask = () =>
    streamText({ model, prompt: "Go on.", maxOutputTokens: PARAMS.max_tokens, maxRetries: 0 });
  return {
    runAlone: () => ask().toUIMessageStreamResponse().body,
    async run(id) {
      const registered = Promise.withResolvers();
      const response = ask().toUIMessageStreamResponse({
        consumeSseStream: ({ stream }) =>
          registered.resolve(context.createNewResumableStream(id, () => stream)),
      });
      await registered.promise;
      return response.body;
    },
    follow: (id) => context.resumeExistingStream(id),
    close: () => Promise.all([publisher.close(), subscriber.close()]),
  };
}

import { resultIds } from "../conversation/rules/append.ts";
import { createKey } from "../conversation/rules/keys.ts";
import { malformed } from "../conversation/rules/well-formed.ts";
import { enqueue as enqueueAlone, enqueueIn } from "../queue/enqueue.ts";
import { check, SCHEMAS } from "./check-options.ts";
import { codeOf } from "./handle-options.ts";
import type { Handle } from "./handle.ts";
import type { EnqueueOptions } from "./options.ts";
import { acceptInput, keyOfTurn, type Input } from "./send.ts";

export async function enqueue(
  { id, handleOptions, runtime }: Handle,
  given: Input,
  options: EnqueueOptions,
): Promise<{ turnId: string }> {
  check(SCHEMAS.enqueue, options, "enqueue");
  const { key, metadata, messageId, reply: wantsReply = true, tx } = options;
  const input = acceptInput(given, { metadata, messageId });
  if (resultIds(input.message).length > 0) {
    throw malformed(
      "The input",
      "holds tool results, which the queue itself waits for",
      "Pass them to send()",
    );
  }
  const call = {
    ...codeOf(handleOptions),
    id,
    input,
    key:
      key === undefined
        ? undefined
        : wantsReply
          ? keyOfTurn(key, input)
          : createKey(key, ["add", input.content]),
    wantsReply,
    handleParams: handleOptions.ownParams,
  };
  return { turnId: await (tx ? enqueueIn(tx, runtime, call) : enqueueAlone(runtime, call)) };
}

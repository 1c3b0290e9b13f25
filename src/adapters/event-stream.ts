/** Proxies close a connection that has been silent for half a minute or so. */
const KEEP_ALIVE_MS = 15_000;
/** A chunk costs far more than an event in it, and text that moves 20 times a second still looks smooth. */
const CHUNK_MS = 50;

/** A response of server-sent events. `produce` must not throw. What it writes after the reader has left is dropped. */
export function eventStream(
  { headers, onCancel }: { headers?: Record<string, string>; onCancel: () => void },
  produce: (write: (text: string) => void) => Promise<void>,
): Response {
  let isOpen = true;
  const body = new ReadableStream<Uint8Array>({
    start(controller) {
      let pending = "";
      let isFlushDue = false;
      const flush = (): void => {
        if (isOpen && pending) controller.enqueue(Buffer.from(pending));
        pending = "";
      };
      // The first event after a pause goes out at once. Those that follow it closely go together.
      const flushAndWait = (): void => {
        isFlushDue = pending !== "";
        flush();
        if (isFlushDue) setTimeout(flushAndWait, CHUNK_MS).unref();
      };
      const write = (text: string): void => {
        pending += text;
        if (!isFlushDue) setImmediate(flushAndWait);
        isFlushDue = true;
      };
      const keepAlive = setInterval(write, KEEP_ALIVE_MS, ":\n\n").unref();
      void produce(write).finally(() => {
        clearInterval(keepAlive);
        flush();
        if (isOpen) controller.close();
        isOpen = false;
      });
    },
    cancel() {
      if (isOpen) onCancel();
      isOpen = false;
    },
  });
  return new Response(body, {
    headers: {
      "content-type": "text/event-stream",
      "cache-control": "no-cache",
      "x-accel-buffering": "no",
      ...headers,
    },
  });
}

/** Proxies close a connection that has been silent for half a minute or so. */
const KEEP_ALIVE_MS = 15_000;

/** A response of server-sent events. `produce` must not throw. What it writes after the reader has left is dropped. */
export function eventStream(
  { headers, onCancel }: { headers?: Record<string, string>; onCancel: () => void },
  produce: (write: (text: string) => void) => Promise<void>,
): Response {
  let isOpen = true;
  const body = new ReadableStream<Uint8Array>({
    start(controller) {
      let pending = "";
      const flush = (): void => {
        if (isOpen && pending) controller.enqueue(Buffer.from(pending));
        pending = "";
      };
      const write = (text: string): void => {
        // A chunk costs more than the event in it, so the events of one turn of the event loop share one.
        if (!pending) setImmediate(flush);
        pending += text;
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

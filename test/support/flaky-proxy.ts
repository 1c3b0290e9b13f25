import { once } from "node:events";
import { connect, createServer, type AddressInfo, type Socket } from "node:net";
import { onTestFinished } from "vitest";

/** A loopback proxy before the test's own PostgreSQL, whose connections can be made to fail. */
export async function flakyProxy(address: string) {
  const target = new URL(address);
  const sockets = new Set<Socket>();
  let down = false;
  let trap: { pattern: RegExp; meanwhile: () => unknown } | undefined;

  const server = createServer((client) => {
    if (down) return void client.destroy();
    const upstream = connect(Number(target.port), target.hostname);
    let sprung: typeof trap;
    for (const socket of [client, upstream]) {
      sockets.add(socket.setNoDelay().on("error", () => {}));
      socket.on("close", () => [client, upstream].forEach((each) => each.destroy()));
    }
    client.on("data", (data) => {
      if (trap?.pattern.test(data.toString("latin1"))) [sprung, trap] = [trap, undefined];
      upstream.write(data);
    });
    upstream.on("data", (data) => {
      if (!sprung) client.write(data);
      // "Ready for query, idle": the server has committed.
      else if (data.toString("latin1").endsWith("Z\0\0\0\x05I")) {
        void Promise.resolve(sprung.meanwhile()).then(() => client.destroy());
      }
    });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const dropAll = () => sockets.forEach((socket) => socket.destroy());
  onTestFinished(() => {
    dropAll();
    server.close();
  });

  const url = new URL(address);
  url.port = String((server.address() as AddressInfo).port);
  return {
    url: url.href,
    dropAll,
    setDown(value: boolean) {
      down = value;
      if (down) dropAll();
    },
    /** The next statement that matches is committed, but its answer never arrives. */
    loseAnswerTo(pattern: RegExp, meanwhile: () => unknown = () => {}) {
      trap = { pattern, meanwhile };
    },
  };
}

// The connection that send.js and work.js share.
import { Client } from "@stomp/stompjs";
import { TCPWrapper } from "@stomp/tcp-wrapper";

/**
 * Connects to the URL in the program's first argument. An error from the
 * broker, or a lost connection, ends the program with status 1.
 * @returns {Promise<Client>}
 */
export function connect() {
  const url = new URL(process.argv[2] ?? "stomp://127.0.0.1:61613");
  return new Promise((resolve) => {
    const client = new Client({
      webSocketFactory: () => new TCPWrapper(url.hostname, Number(url.port || 61613)),
      connectHeaders: { host: url.hostname },
      onConnect: () => resolve(client),
      onStompError: (frame) => fail(`the broker says: ${frame.headers.message}`),
      onWebSocketError: (event) => fail(String(event.message)),
      onWebSocketClose: () => client.active && fail("the connection to the broker was lost"),
    });
    client.activate();
  });
}

/** @param {string} reason */
function fail(reason) {
  console.error(reason);
  process.exit(1);
}

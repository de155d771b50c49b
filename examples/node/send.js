// Sends each line of the input to the queue "orders". Usage: node send.js [stomp://HOST:PORT]
import { createInterface } from "node:readline";
import { connect } from "./broker.js";

const client = await connect();
let sent = 0;
for await (const body of createInterface({ input: process.stdin })) {
  const receipt = String(sent);
  const stored = new Promise((resolve) => client.watchForReceipt(receipt, resolve));
  client.publish({
    destination: "/queue/orders",
    body,
    headers: { persistent: "true", receipt },
    skipContentLengthHeader: true, // with a content-length, Java would get bytes and not text
  });
  await stored; // the message is on the broker's disk
  sent++;
}
await client.deactivate();
console.log(`sent ${sent}`);

// Prints each message of the queue "orders". Usage: node work.js [stomp://HOST:PORT]
import { connect } from "./broker.js";

const client = await connect();
client.subscribe(
  "/queue/orders",
  (message) => {
    process.stdout.write(`${message.body}\n`, (error) => {
      // Only after the work: what a dead worker has not acknowledged goes to another.
      if (!error) message.ack();
    });
  },
  { ack: "client-individual", "activemq.prefetchSize": "16" },
);

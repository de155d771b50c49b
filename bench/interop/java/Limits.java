import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.net.Socket;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import javax.jms.BytesMessage;
import javax.jms.DeliveryMode;
import javax.jms.JMSException;
import javax.jms.MessageConsumer;
import javax.jms.MessageProducer;
import javax.jms.Queue;
import javax.jms.ResourceAllocationException;
import javax.jms.Session;
import javax.jms.TemporaryQueue;
import org.apache.activemq.ActiveMQConnection;
import org.apache.activemq.command.ActiveMQDestination;
import org.apache.activemq.command.ConnectionId;
import org.apache.activemq.command.ConnectionInfo;
import org.apache.activemq.command.WireFormatInfo;
import org.apache.activemq.openwire.OpenWireFormat;

/** A client that asks too much of Spillway. */
final class Limits extends Case {
    private static final String OWN = "it needs Spillway's settings or figures";

    /** Points new connections at a broker of the case's own. */
    private void ownBroker(String flags) {
        address = Harness.ask("start", flags);
    }

    private long memoryUsed() {
        return Long.parseLong(Harness.ask("memory", address));
    }

    /** Sends numbered messages as fast as the socket takes them. */
    private Future<Void> flood(Queue to, int mode, int count, int size, String... options) throws JMSException {
        ActiveMQConnection connection = connect(options);
        connection.setUseAsyncSend(true);
        Session session = session(connection);
        return inBackground(() -> {
            MessageProducer producer = session.createProducer(to);
            byte[] padding = Messages.noise(size);
            for (int n = 0; n < count; n++) {
                BytesMessage message = session.createBytesMessage();
                message.writeInt(n);
                message.writeBytes(padding);
                producer.send(message, mode, 4, 0);
            }
            roundTrip(connection);
        });
    }

    private void drain(Queue from, int count) throws JMSException {
        MessageConsumer consumer = consumer(from, "jms.optimizeAcknowledge=true");
        for (int n = 0; n < count; n++) {
            equal(n, ((BytesMessage) receive(consumer)).readInt());
        }
        expectOnly(consumer);
    }

    @Check(spillwayOnly = OWN)
    void aFastSenderAndLittleMemory() throws Exception {
        ownBroker("--memory-limit 16MiB");
        for (int mode : new int[] {DeliveryMode.PERSISTENT, DeliveryMode.NON_PERSISTENT}) {
            flood(queue("$." + mode), mode, 6000, 8192).get();
            check(memoryUsed() <= 16 << 20, "memory stays within the limit");
            drain(queue("$." + mode), 6000);
        }
    }

    @Check(spillwayOnly = OWN)
    void aFastSenderAndAFullQueue() throws Exception {
        for (int mode : new int[] {DeliveryMode.PERSISTENT, DeliveryMode.NON_PERSISTENT}) {
            Queue bounded = queue("bounded.$." + mode);
            Future<Void> sending = flood(bounded, mode, 3000, 8192);
            Session session = session(connect());
            await("the queue fills", () -> Harness.ask("backlog", bounded.getQueueName()).equals("50"));
            fails(TimeoutException.class, () -> sending.get(QUIET, TimeUnit.MILLISECONDS));
            equal("50", Harness.ask("backlog", bounded.getQueueName()));
            MessageConsumer consumer = session.createConsumer(bounded);
            for (int n = 0; n < 3000; n++) {
                equal(n, ((BytesMessage) receive(consumer)).readInt());
            }
            sending.get();
        }
    }

    /** The acks that make room come behind a send that waits for it. */
    @Check(spillwayOnly = OWN)
    void aFullQueueDrainedByTheSendersConnection() throws Exception {
        Queue bounded = queue("bounded.$");
        ActiveMQConnection connection = connect();
        Future<Void> sending = inBackground(() -> send(session(connection), bounded, numbers(0, 200)));
        await("the queue fills", () -> Harness.ask("backlog", bounded.getQueueName()).equals("50"));
        expect(session(connection).createConsumer(bounded), numbers(0, 200));
        sending.get();
    }

    @Check(spillwayOnly = OWN)
    void aQueueThatRefuses() throws Exception {
        Queue refusing = queue("refusing.$");
        MessageProducer producer = sender().createProducer(refusing);
        producer.send(text("0"));
        fails(ResourceAllocationException.class, () -> producer.send(text("refused")));

        session(connect("jms.useAsyncSend=true")).createProducer(refusing).send(text("refused"));
        take(asyncErrors);

        Session transacted = session(Session.SESSION_TRANSACTED);
        send(transacted, queue(), "undone");
        send(transacted, refusing, "refused");
        fails(JMSException.class, transacted::commit);
        expectLeft(queue());

        MessageConsumer consumer = consumer(refusing);
        expect(consumer, "0");
        await("there is room", () -> Harness.ask("backlog", refusing.getQueueName()).equals("0"));
        producer.send(text("1"));
        expect(consumer, "1");
        asyncErrors.clear(); // the transaction's refusal may be told there too
    }

    @Check(spillwayOnly = OWN)
    void aBodyOverTheLimit() throws Exception {
        ownBroker("--max-message-size 64KiB");
        for (Session session : List.of(sender(), session(connect("jms.useCompression=true")))) {
            String reason = fails(JMSException.class, () -> send(session, queue(), "x".repeat(70_000))).getMessage();
            check(reason.contains("limit"), "the limit is named in: " + reason);
            send(session, queue(), "small");
        }
        expectLeft(queue(), "small", "small");
    }

    @Check(spillwayOnly = OWN)
    void temporaryQueuesLeaveNothingBehind() throws Exception {
        ownBroker("");
        List<ActiveMQConnection> idle = new ArrayList<>();
        for (int i = 0; i < (FULL_SIZE ? 50 : 10); i++) {
            idle.add(connect());
        }
        Session session = session(connect());
        session.createTemporaryQueue().delete();
        long before = memoryUsed();
        List<TemporaryQueue> deleted = new ArrayList<>();
        while (deleted.size() < (FULL_SIZE ? 20_000 : 1500)) { // more than an advisory consumer's prefetch
            TemporaryQueue queue = session.createTemporaryQueue();
            queue.delete();
            deleted.add(queue);
        }
        ActiveMQDestination last = (ActiveMQDestination) session.createTemporaryQueue();
        for (ActiveMQConnection connection : idle) {
            await("every client hears of the last", () -> !connection.isDeleted(last));
            check(deleted.stream().allMatch(queue -> connection.isDeleted((ActiveMQDestination) queue)), "and of every deletion");
        }
        await("memory comes back to " + before, () -> memoryUsed() <= before + (64 << 10));
    }

    @Check(spillwayOnly = "it sends bad input")
    void aLengthBeyondItsFrameClosesThatConnection() throws Exception {
        ownBroker("");
        MessageConsumer bystander = consumer(queue());
        long before = memoryUsed();
        for (int length : new int[] {Integer.MAX_VALUE, 1 << 20, -2}) {
            // A WireFormatInfo with that many bytes of properties.
            expectClosed(false, ByteBuffer.allocate(22).putInt(18).put((byte) 1)
                    .put("ActiveMQ".getBytes(StandardCharsets.US_ASCII)).putInt(9).put((byte) 1).putInt(length));
            // A text message whose headers are all absent, with that many bytes of content.
            expectClosed(true, ByteBuffer.allocate(47).putInt(43).put((byte) 28).put(new byte[37]).put((byte) 1).putInt(length));
        }
        await("memory comes back to " + before, () -> memoryUsed() <= before + (64 << 10));
        send(queue(), "0");
        expect(bystander, "0");
    }

    private void expectClosed(boolean afterLogin, ByteBuffer frame) throws IOException {
        try (Socket socket = Proxy.dial(address)) {
            socket.setSoTimeout(5000); // sooner than the broker gives up on a handshake
            DataOutputStream out = new DataOutputStream(socket.getOutputStream());
            if (afterLogin) {
                OpenWireFormat format = new OpenWireFormat(9);
                WireFormatInfo hello = new WireFormatInfo();
                hello.setVersion(9);
                ConnectionInfo login = new ConnectionInfo(new ConnectionId(name + socket.getLocalPort()));
                login.setClientId(login.getConnectionId().getValue());
                login.setResponseRequired(true);
                format.marshal(hello, out);
                format.marshal(login, out);
                DataInputStream in = new DataInputStream(socket.getInputStream());
                for (int type = 0; type != 30; ) { // a Response
                    type = in.readNBytes(in.readInt())[0];
                }
            }
            out.write(frame.array());
            socket.getInputStream().readAllBytes();
        }
    }
}

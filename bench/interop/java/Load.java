import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.LockSupport;
import javax.jms.BytesMessage;
import javax.jms.Connection;
import javax.jms.DeliveryMode;
import javax.jms.JMSException;
import javax.jms.MessageProducer;
import javax.jms.Queue;
import javax.jms.Session;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.apache.activemq.command.ActiveMQQueue;

/**
 * The benchmark's client, the same for every broker. Its arguments are the number of queues, the senders for each, and
 * whether messages are persistent. For each line "MILLISECONDS URL" of its input it sends for that long, waits until
 * the consumers have everything, and prints "MESSAGES NANOSECONDS". A lost, repeated, reordered or changed message ends it.
 */
public final class Load {
    private static final int BODY_SIZE = 100;
    /** How far a sender may be ahead of its consumer, so that a round measures a flow and not a backlog. */
    private static final int LEAD = 20_000;
    private static final long STALL = TimeUnit.SECONDS.toNanos(20);
    private static final byte[] NOISE = new byte[1 << 16];

    private final List<Connection> connections = new ArrayList<>();
    private final List<Sender> senders = new ArrayList<>();
    private final String url;
    private final int deliveryMode;

    private Load(String url, int deliveryMode) {
        this.url = url;
        this.deliveryMode = deliveryMode;
    }

    public static void main(String[] args) throws Exception {
        Thread.setDefaultUncaughtExceptionHandler((thread, e) -> fail(e));
        new Random(1).nextBytes(NOISE);
        int deliveryMode = Boolean.parseBoolean(args[2]) ? DeliveryMode.PERSISTENT : DeliveryMode.NON_PERSISTENT;
        BufferedReader in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line = in.readLine(); line != null; line = in.readLine()) {
            String[] fields = line.split(" ");
            Load round = new Load(fields[1], deliveryMode);
            round.open(Integer.parseInt(args[0]), Integer.parseInt(args[1]));
            System.out.println(round.run(TimeUnit.MILLISECONDS.toNanos(Long.parseLong(fields[0]))));
        }
    }

    private static void fail(Throwable cause) {
        cause.printStackTrace();
        Runtime.getRuntime().halt(1);
    }

    /** Writes the body that a sender's nth message has. */
    private static byte[] fill(ByteBuffer body, int sender, long n) {
        return body.clear().putInt(sender).putLong(n).put(NOISE, (int) (n * 89 % (NOISE.length - BODY_SIZE)), body.remaining()).array();
    }

    private Session session() throws JMSException {
        Connection connection = new ActiveMQConnectionFactory(url).createConnection();
        connections.add(connection);
        connection.setExceptionListener(Load::fail);
        connection.start();
        return connection.createSession(false, Session.AUTO_ACKNOWLEDGE);
    }

    private void open(int queues, int sendersEach) throws JMSException {
        for (int i = 0; i < queues * sendersEach; i++) {
            senders.add(new Sender(i, new ActiveMQQueue("load." + i % queues)));
        }
        for (int i = 0; i < queues; i++) {
            byte[] got = new byte[BODY_SIZE + 1];
            ByteBuffer want = ByteBuffer.allocate(BODY_SIZE);
            session().createConsumer(new ActiveMQQueue("load." + i)).setMessageListener(message -> {
                try {
                    int size = ((BytesMessage) message).readBytes(got);
                    Sender from = senders.get(ByteBuffer.wrap(got).getInt());
                    long n = from.received.get();
                    if (!Arrays.equals(got, 0, size, fill(want, from.index, n), 0, BODY_SIZE)) {
                        throw new IllegalStateException("expected message " + n + " of sender " + from.index + ", got " + ByteBuffer.wrap(got).getLong(4));
                    }
                    from.received.lazySet(n + 1);
                } catch (JMSException | RuntimeException e) {
                    fail(e);
                }
            });
        }
    }

    private String run(long nanos) throws Exception {
        long start = System.nanoTime();
        ExecutorService threads = Executors.newFixedThreadPool(senders.size());
        List<Future<Long>> counts = new ArrayList<>();
        for (Sender sender : senders) {
            counts.add(threads.submit(() -> sender.sendUntil(start + nanos)));
        }
        long messages = 0;
        for (Future<Long> count : counts) {
            messages += count.get();
        }
        long elapsed = System.nanoTime() - start;
        threads.shutdown();
        for (Connection connection : connections) {
            connection.close();
        }
        return messages + " " + elapsed;
    }

    private final class Sender {
        final int index;
        final AtomicLong received = new AtomicLong();
        private final Session session = session();
        private final MessageProducer producer;

        Sender(int index, Queue to) throws JMSException {
            this.index = index;
            producer = session.createProducer(to);
            producer.setDeliveryMode(deliveryMode);
        }

        /** Returns how many it sent, once all have been received. */
        long sendUntil(long deadline) throws JMSException {
            ByteBuffer body = ByteBuffer.allocate(BODY_SIZE);
            long sent = 0;
            for (; System.nanoTime() < deadline; sent++) {
                if (sent % 256 == 0) {
                    awaitReceived(sent - LEAD);
                }
                BytesMessage message = session.createBytesMessage();
                message.writeBytes(fill(body, index, sent));
                producer.send(message);
            }
            awaitReceived(sent);
            return sent;
        }

        private void awaitReceived(long count) {
            for (long start = System.nanoTime(); received.get() < count; LockSupport.parkNanos(1_000_000)) {
                if (System.nanoTime() - start > STALL) {
                    throw new IllegalStateException("message " + received.get() + " of sender " + index + " never arrived");
                }
            }
        }
    }
}

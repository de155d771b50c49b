import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.Enumeration;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.Callable;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import java.util.stream.IntStream;
import javax.jms.Connection;
import javax.jms.Destination;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.MessageProducer;
import javax.jms.Queue;
import javax.jms.QueueBrowser;
import javax.jms.Session;
import javax.jms.TextMessage;
import javax.jms.Topic;
import org.apache.activemq.ActiveMQConnection;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.ActiveMQTopic;

/** What every case has. Each {@link Check} gets an instance, connections and destinations of its own. */
abstract class Case {
    static final boolean SPILLWAY = System.getProperty("broker").equals("spillway");
    static final boolean FULL_SIZE = Boolean.getBoolean("full");
    static final String CLIENT = System.getProperty("client");
    static final String OPENWIRE = System.getProperty("openwire");
    /** How long to wait, in milliseconds, for something that must happen. */
    static final long PATIENCE = 15_000;
    /** And for something that must not. */
    static final long QUIET = 250;
    static final String ONLY_JAKARTA = "ActiveMQ 6 sends jakarta.jms exceptions, which these clients lack";
    /** A connection option by which the client redelivers at once. */
    static final String NO_BACKOFF = "jms.redeliveryPolicy.initialRedeliveryDelay=0&jms.redeliveryPolicy.redeliveryDelay=0";

    interface Action {
        void run() throws Exception;
    }

    /** What reached an ExceptionListener. Anything that is left here fails the case. */
    final BlockingQueue<JMSException> asyncErrors = new LinkedBlockingQueue<>();
    String name;
    /** Where new connections go. */
    String address = OPENWIRE;

    private final List<Connection> connections = new CopyOnWriteArrayList<>();
    private boolean failover;
    private Session sender;
    private MessageProducer anonymous;

    final void begin(String name, boolean failover) {
        this.name = name;
        this.failover = failover;
    }

    final JMSException end() throws JMSException {
        JMSException unexpected = asyncErrors.peek();
        for (Connection connection : connections) {
            connection.close();
        }
        return unexpected;
    }

    /** The expectation where Spillway differs on purpose. Say why beside the call. */
    static <T> T differs(T onSpillway, T onActiveMQ) {
        return SPILLWAY ? onSpillway : onActiveMQ;
    }

    /** Kills the broker, and returns when it is back. */
    static void restart() {
        Suite.restart.arriveAndAwaitAdvance();
    }

    final Queue queue() {
        return new ActiveMQQueue(name);
    }

    /** Here and in {@link #topic(String)}, $ stands for the case's name. */
    final Queue queue(String pattern) {
        return new ActiveMQQueue(pattern.replace("$", name));
    }

    final Topic topic() {
        return new ActiveMQTopic(name);
    }

    final Topic topic(String pattern) {
        return new ActiveMQTopic(pattern.replace("$", name));
    }

    final String url(String... options) {
        List<String> query = new ArrayList<>(List.of(options));
        if (failover) {
            query.add("maxReconnectDelay=100");
        }
        return (failover ? "failover:(tcp://" + address + ")" : "tcp://" + address) + (query.isEmpty() ? "" : "?" + String.join("&", query));
    }

    /** Returns a connection that is not started, and that ends with the case. */
    final ActiveMQConnection open(String url) throws JMSException {
        Connection connection = new ActiveMQConnectionFactory(url).createConnection();
        connections.add(connection);
        connection.setExceptionListener(asyncErrors::add);
        return (ActiveMQConnection) connection;
    }

    /** Returns a started connection that the case will break, and so does not close. */
    final ActiveMQConnection connectDoomed(Proxy proxy, String query) throws JMSException {
        Connection connection = new ActiveMQConnectionFactory("tcp://" + proxy.address() + query).createConnection();
        connection.start();
        return (ActiveMQConnection) connection;
    }

    final ActiveMQConnection connect(String... options) throws JMSException {
        ActiveMQConnection connection = open(url(options));
        connection.start();
        return connection;
    }

    /** Connects with the case's name as the client id. */
    final ActiveMQConnection connectNamed() throws JMSException {
        return connect("jms.clientID=" + name);
    }

    static Session session(Connection connection) throws JMSException {
        return connection.createSession(false, Session.AUTO_ACKNOWLEDGE);
    }

    /** Returns a session of a new connection. */
    final Session session(int mode, String... options) throws JMSException {
        return connect(options).createSession(mode == Session.SESSION_TRANSACTED, mode);
    }

    /** Returns an auto-acknowledging consumer of a new connection. */
    final MessageConsumer consumer(Destination from, String... options) throws JMSException {
        return session(connect(options)).createConsumer(from);
    }

    /** The session that {@link #send} uses, whose connection does nothing else. */
    final Session sender() throws JMSException {
        if (sender == null) {
            sender = session(connect());
            anonymous = sender.createProducer(null);
        }
        return sender;
    }

    /** Returns a message with properties, given as names and values in turn. */
    final TextMessage text(String body, Object... properties) throws JMSException {
        TextMessage message = sender().createTextMessage(body);
        for (int i = 0; i < properties.length; i += 2) {
            message.setObjectProperty((String) properties[i], properties[i + 1]);
        }
        return message;
    }

    final void send(Destination to, Message message, int deliveryMode, int priority, long timeToLive) throws JMSException {
        sender();
        anonymous.send(to, message, deliveryMode, priority, timeToLive);
    }

    final void send(Destination to, Message message) throws JMSException {
        send(to, message, Message.DEFAULT_DELIVERY_MODE, Message.DEFAULT_PRIORITY, 0);
    }

    final void send(Destination to, String... bodies) throws JMSException {
        send(sender(), to, bodies);
    }

    static void send(Session session, Destination to, String... bodies) throws JMSException {
        MessageProducer producer = session.createProducer(to);
        for (String body : bodies) {
            producer.send(session.createTextMessage(body));
        }
        producer.close();
    }

    /** Returns from, and so on up to but not including to. */
    static String[] numbers(int from, int to) {
        return IntStream.range(from, to).mapToObj(Integer::toString).toArray(String[]::new);
    }

    static String body(Message message) throws JMSException {
        return ((TextMessage) message).getText();
    }

    static Message receive(MessageConsumer consumer) throws JMSException {
        Message message = consumer.receive(PATIENCE);
        check(message != null, "a message arrives");
        return message;
    }

    /** Receives these bodies in order, and returns the last message. */
    static Message expect(MessageConsumer consumer, String... bodies) throws JMSException {
        Message last = null;
        for (String body : bodies) {
            last = consumer.receive(PATIENCE);
            equal(body, last == null ? "no message" : body(last));
        }
        return last;
    }

    /** Receives these bodies and then nothing. */
    static void expectOnly(MessageConsumer consumer, String... bodies) throws JMSException {
        expect(consumer, bodies);
        equal(null, consumer.receive(QUIET));
    }

    /** Checks, by a marker sent behind them, that a queue without consumers holds just these. */
    final void expectLeft(Queue queue, String... bodies) throws JMSException {
        send(queue, "the end");
        MessageConsumer consumer = consumer(queue);
        expect(consumer, bodies);
        expect(consumer, "the end");
        consumer.close();
    }

    static void expectDelivery(int count, Message message) throws JMSException {
        equal(count, message.getIntProperty("JMSXDeliveryCount"));
        equal(count > 1, message.getJMSRedelivered());
    }

    /** Waits for the dead letter whose property "owner" is the case's name. */
    final Message deadLetter() throws JMSException {
        return receive(session(connect()).createConsumer(queue("ActiveMQ.DLQ"), "owner = '" + name + "'"));
    }

    static List<String> browse(QueueBrowser browser) throws JMSException {
        List<String> bodies = new ArrayList<>();
        Enumeration<?> messages = browser.getEnumeration();
        for (Object message : Collections.list(messages)) {
            bodies.add(body((Message) message));
        }
        browser.close();
        return bodies;
    }

    /** Returns once the broker has read all that the connection has written. */
    static void roundTrip(Connection connection) throws JMSException {
        Session session = session(connection);
        session.createTemporaryQueue();
        session.close();
    }

    static Future<Void> inBackground(Action action) {
        FutureTask<Void> task = new FutureTask<>(() -> {
            action.run();
            return null;
        });
        new Thread(task).start();
        return task;
    }

    static <T> T take(BlockingQueue<T> from) throws InterruptedException {
        T next = from.poll(PATIENCE, TimeUnit.MILLISECONDS);
        check(next != null, "something arrives");
        return next;
    }

    static void await(String what, Callable<Boolean> condition) throws Exception {
        for (long deadline = System.currentTimeMillis() + PATIENCE; !condition.call(); Thread.sleep(10)) {
            check(System.currentTimeMillis() < deadline, what);
        }
    }

    static void check(boolean holds, String what) {
        if (!holds) {
            throw new AssertionError("expected that " + what);
        }
    }

    static void equal(Object want, Object got) {
        if (!Objects.deepEquals(want, got)) {
            throw new AssertionError("got " + show(got) + ", want " + show(want));
        }
    }

    static <T extends Exception> T fails(Class<T> want, Action action) {
        try {
            action.run();
        } catch (Exception e) {
            if (want.isInstance(e)) {
                return want.cast(e);
            }
            throw new AssertionError("want " + want.getName(), e);
        }
        throw new AssertionError("no exception, want " + want.getName());
    }

    private static String show(Object value) {
        String text = Arrays.deepToString(new Object[] {value});
        return text.substring(0, Math.min(text.length(), 1000)) + (value == null ? "" : " (" + value.getClass().getSimpleName() + ")");
    }
}

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.Future;
import java.util.concurrent.LinkedBlockingQueue;
import javax.jms.DeliveryMode;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.Session;
import org.apache.activemq.ActiveMQConnection;
import org.apache.activemq.ActiveMQMessageConsumer;

/** Which consumer gets which message, and when. */
final class Consumers extends Case {
    private static final String PULL = "jms.prefetchPolicy.all=0";

    private List<String> select(String selector) throws JMSException {
        return browse(session(connect()).createBrowser(queue(), selector));
    }

    @Check
    void competingConsumersShareTheWork() throws Exception {
        MessageConsumer idle = consumer(queue(), "jms.prefetchPolicy.all=3");
        send(queue(), numbers(0, 10));
        await("its prefetch fills", () -> ((ActiveMQMessageConsumer) idle).getMessageSize() == 3);
        expectOnly(consumer(queue()), numbers(3, 10));
        expectOnly(idle, numbers(0, 3));
    }

    @Check
    void aStoppedConnectionDeliversNothing() throws Exception {
        ActiveMQConnection connection = open(url());
        MessageConsumer consumer = session(connection).createConsumer(queue());
        send(queue(), "0");
        expectOnly(consumer);
        connection.start();
        expect(consumer, "0");
    }

    @Check
    void selectorsLeaveTheRest() throws Exception {
        for (int n = 0; n < 6; n++) {
            send(queue(), text("" + n, "n", n, "colour", n % 2 == 0 ? "red" : "blue"));
        }
        Session session = session(connect());
        expectOnly(session.createConsumer(queue(), "colour = 'red' AND n BETWEEN 1 AND 4"), "2", "4");
        session.close();
        expectLeft(queue(), "0", "1", "3", "5");
    }

    @Check
    void selectorsOnHeadersAndTypes() throws Exception {
        Message wanted = text("wanted", "b", true, "i8", (byte) 1, "f", 1.5f, "s", "你好_", "JMSXGroupID", "g");
        wanted.setJMSCorrelationID("c");
        wanted.setJMSType("t");
        send(queue(), text("other", "i8", "1"), DeliveryMode.NON_PERSISTENT, 4, 0);
        send(queue(), wanted, DeliveryMode.PERSISTENT, 6, 0);
        Session session = session(connect());
        for (String selector : List.of("JMSCorrelationID = 'c'", "JMSType IN ('s', 't')", "JMSPriority > 4", "JMSDeliveryMode = 'PERSISTENT'",
                "JMSMessageID = '" + wanted.getJMSMessageID() + "'", "b AND JMSTimestamp = " + wanted.getJMSTimestamp(), "JMSXGroupID = 'g'",
                "i8 = 1", "f * 2 = 3", "s LIKE '你_!_' ESCAPE '!'", "s IS NOT NULL")) {
            equal(selector + " [wanted]", selector + " " + browse(session.createBrowser(queue(), selector)));
        }
    }

    @Check
    void selectorsFollowTheSpecification() throws Exception {
        send(queue(), text("0", "n", 7));
        // ActiveMQ divides integers as floats, and takes a missing property to differ from a number.
        equal(differs(List.of("0"), List.of()), select("n / 2 = 3"));
        equal(differs(List.of(), List.of("0")), select("1 <> missing"));
    }

    @Check
    void aSelectorOnAnEmoji() throws Exception {
        send(queue(), text("0", "mood", "😀"));
        // ActiveMQ reads the client's modified UTF-8 as standard UTF-8.
        equal(differs(List.of("0"), List.of()), select("mood = '😀'"));
    }

    @Check(spillwayOnly = "ActiveMQ's selectors see only the first page of a queue")
    void aSelectorSeesPastABacklog() throws Exception {
        Session session = session(Session.SESSION_TRANSACTED);
        send(session, queue(), numbers(0, 3000));
        session.commit();
        send(queue(), text("wanted", "n", 1));
        expect(session(connect()).createConsumer(queue(), "n = 1"), "wanted");
    }

    @Check
    void aSelectorOnATopic() throws Exception {
        MessageConsumer consumer = session(connect()).createConsumer(topic(), "n > 1");
        send(topic(), text("small", "n", 1));
        send(topic(), text("big", "n", 2));
        expect(consumer, "big");
    }

    @Check
    void browsing() throws Exception {
        Session session = session(connect("jms.prefetchPolicy.queueBrowserPrefetch=10"));
        equal(List.of(), browse(session.createBrowser(queue())));
        send(queue(), numbers(0, 45));
        equal(List.of(numbers(0, 45)), browse(session.createBrowser(queue())));
        equal(true, session.createBrowser(queue()).getEnumeration().hasMoreElements()); // and left unfinished
        session.close();
        expectDelivery(1, expect(consumer(queue()), numbers(0, 45)));
    }

    @Check
    void browsingInATransactionAndWithoutPrefetch() throws Exception {
        send(queue(), numbers(0, 5));
        Session session = session(Session.SESSION_TRANSACTED);
        equal(List.of(numbers(0, 5)), browse(session.createBrowser(queue())));
        session.commit();
        equal(List.of(numbers(0, 5)), browse(session(connect(PULL)).createBrowser(queue())));
        expectLeft(queue(), numbers(0, 5));
    }

    @Check
    void prefetchZeroTakesOneAtATime() throws Exception {
        MessageConsumer a = consumer(queue(), PULL);
        MessageConsumer b = consumer(queue("$?consumer.prefetchSize=0"));
        send(queue(), numbers(0, 4));
        expect(a, "0");
        expect(b, "1");
        equal("2", body(a.receiveNoWait()));
        equal("3", body(b.receive()));
    }

    @Check
    void aLapsedPullTakesNothing() throws Exception {
        MessageConsumer puller = consumer(queue(), PULL);
        equal(null, puller.receiveNoWait());
        equal(null, puller.receive(100));
        expectLeft(queue());
        Future<Void> waiting = inBackground(() -> equal("0", body(puller.receive())));
        send(queue(), "0");
        waiting.get();
    }

    @Check
    void prefetchZeroInATransaction() throws Exception {
        send(queue(), numbers(0, 4));
        Session session = session(Session.SESSION_TRANSACTED, PULL, NO_BACKOFF);
        MessageConsumer consumer = session.createConsumer(queue());
        expect(consumer, "0", "1");
        session.rollback();
        expect(consumer, "0", "1", "2");
        session.commit();
        expectLeft(queue(), "3");
    }

    @Check
    void exclusive() throws Exception {
        MessageConsumer first = consumer(queue("$?consumer.exclusive=true"));
        MessageConsumer second = consumer(queue("$?consumer.exclusive=true"));
        send(queue(), numbers(0, 10));
        expect(first, numbers(0, 6));
        expectOnly(second);
        first.close();
        expect(second, numbers(6, 10));
    }

    @Check
    void groupsStayWithOneConsumer() throws Exception {
        List<BlockingQueue<Message>> handled = List.of(new LinkedBlockingQueue<>(), new LinkedBlockingQueue<>());
        List<MessageConsumer> consumers = List.of(consumer(queue()), consumer(queue()));
        for (int i = 0; i < 2; i++) {
            consumers.get(i).setMessageListener(handled.get(i)::add);
        }
        for (int n = 0; n < 70; n++) {
            send(queue(), text("" + n / 7, "JMSXGroupID", "group" + n % 7));
        }
        await("all arrive", () -> handled.get(0).size() + handled.get(1).size() == 70);
        for (BlockingQueue<Message> ofOne : handled) {
            Map<String, List<String>> groups = new HashMap<>();
            for (Message message : ofOne) {
                groups.computeIfAbsent(message.getStringProperty("JMSXGroupID"), group -> new ArrayList<>()).add(body(message));
            }
            check(!groups.isEmpty(), "each consumer has a group");
            groups.values().forEach(bodies -> equal(List.of(numbers(0, 10)), bodies));
        }
        String orphan = handled.get(0).peek().getStringProperty("JMSXGroupID");
        handled.get(1).clear();
        consumers.get(0).close();
        send(queue(), text("moved", "JMSXGroupID", orphan));
        equal("moved", body(take(handled.get(1))));
    }

    @Check
    void priority() throws Exception {
        for (int priority : new int[] {4, 0, 9, 4, 7}) {
            send(queue(), text("" + priority), DeliveryMode.PERSISTENT, priority, 0);
        }
        expect(consumer(queue(), PULL), "9", "7", "4", "4", "0");
    }

    @Check
    void scheduledDelay() throws Exception {
        MessageConsumer consumer = consumer(queue());
        long start = System.currentTimeMillis();
        send(queue(), text("much later", "AMQ_SCHEDULED_DELAY", 3_600_000L));
        send(queue(), text("later", "AMQ_SCHEDULED_DELAY", 1000, "n", 1));
        equal(1, expect(consumer, "later").getObjectProperty("n"));
        check(System.currentTimeMillis() - start >= 1000, "it is not early");
        send(queue(), "now");
        expectOnly(consumer, "now");
    }

    @Check(spillwayOnly = "ActiveMQ repeats it")
    void aRepeatingScheduleIsRefused() throws Exception {
        String reason = fails(JMSException.class, () -> send(queue(), text("0", "AMQ_SCHEDULED_REPEAT", 2))).getMessage();
        check(reason.contains("AMQ_SCHEDULED_REPEAT"), "the property is named in: " + reason);
        expectLeft(queue());
    }

    @Check
    void expiry() throws Exception {
        Message persistent = text("persistent", "owner", name);
        send(queue(), text("vanishes", "owner", name), DeliveryMode.NON_PERSISTENT, 4, 300);
        send(queue(), persistent, DeliveryMode.PERSISTENT, 4, 300);
        await("both expire", () -> System.currentTimeMillis() > persistent.getJMSExpiration());
        expectLeft(queue());
        Message dead = deadLetter();
        equal(persistent.getJMSMessageID(), dead.getJMSMessageID());
        equal(0L, dead.getJMSExpiration());
        equal(persistent.getJMSExpiration(), dead.getLongProperty("originalExpiration"));
    }

    @Check(spillwayOnly = "this client reports an expired message as delivered, and ActiveMQ 6 stalls", withClients = "5.7.")
    void expiryInThePrefetchFreesItsPlace() throws Exception {
        MessageConsumer consumer = consumer(queue(), "jms.prefetchPolicy.all=2");
        Message expiring = text("expires");
        for (int i = 0; i < 2; i++) {
            send(queue(), expiring, DeliveryMode.PERSISTENT, 4, 700);
        }
        send(queue(), numbers(0, 5));
        await("both expire", () -> System.currentTimeMillis() > expiring.getJMSExpiration());
        expect(consumer, numbers(0, 5));
        consumer.close();
        expectLeft(queue());
    }
}

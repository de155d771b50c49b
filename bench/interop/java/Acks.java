import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import javax.jms.DeliveryMode;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.Session;
import org.apache.activemq.ActiveMQConnection;
import org.apache.activemq.ActiveMQMessageConsumer;
import org.apache.activemq.ActiveMQSession;
import org.apache.activemq.command.ActiveMQMessage;

/** Acknowledgement, redelivery and dead letters. */
final class Acks extends Case {
    private static final String SMALL_PREFETCH = "jms.prefetchPolicy.all=10";

    /** Consumes several times the prefetch, and checks that just the rest is left. */
    private void consumeMost(int mode, String... options) throws JMSException {
        send(queue(), numbers(0, 50));
        Session session = session(mode, options);
        Message last = expect(session.createConsumer(queue()), numbers(0, 43));
        last.acknowledge();
        session.close();
        expectLeft(queue(), numbers(43, 50));
    }

    @Check
    void auto() throws Exception {
        consumeMost(Session.AUTO_ACKNOWLEDGE, SMALL_PREFETCH);
    }

    @Check
    void dupsOk() throws Exception {
        consumeMost(Session.DUPS_OK_ACKNOWLEDGE, SMALL_PREFETCH);
    }

    @Check
    void client() throws Exception {
        consumeMost(Session.CLIENT_ACKNOWLEDGE, SMALL_PREFETCH);
    }

    @Check
    void optimized() throws Exception {
        consumeMost(Session.AUTO_ACKNOWLEDGE, SMALL_PREFETCH, "jms.optimizeAcknowledge=true");
    }

    @Check
    void synchronous() throws Exception {
        consumeMost(Session.AUTO_ACKNOWLEDGE, SMALL_PREFETCH, "jms.sendAcksAsync=false");
    }

    @Check
    void everyModeOnATopic() throws Exception {
        List<MessageConsumer> consumers = new ArrayList<>();
        for (int mode = Session.SESSION_TRANSACTED; mode <= Session.DUPS_OK_ACKNOWLEDGE; mode++) {
            consumers.add(session(mode, SMALL_PREFETCH).createConsumer(topic()));
        }
        consumers.add(consumer(topic(), SMALL_PREFETCH, "jms.optimizeAcknowledge=true"));
        send(topic(), numbers(0, 50));
        for (MessageConsumer consumer : consumers) {
            expect(consumer, numbers(0, 50));
        }
    }

    @Check
    void individual() throws Exception {
        send(queue(), numbers(0, 6));
        Session session = session(ActiveMQSession.INDIVIDUAL_ACKNOWLEDGE);
        MessageConsumer consumer = session.createConsumer(queue());
        Message one = expect(consumer, "0", "1");
        expect(consumer, "2", "3", "4").acknowledge();
        one.acknowledge();
        session.close();
        expectLeft(queue(), "0", "2", "3", "5");
    }

    @Check
    void clientAckCoversTheSession() throws Exception {
        send(queue("$.a"), "a");
        send(queue("$.b"), "b");
        Session session = session(Session.CLIENT_ACKNOWLEDGE);
        expect(session.createConsumer(queue("$.a")), "a");
        expect(session.createConsumer(queue("$.b")), "b").acknowledge();
        session.close();
        expectLeft(queue("$.a"));
        expectLeft(queue("$.b"));
    }

    @Check(spillwayOnly = "this client closes its connection without saying what it saw, and ActiveMQ 6 marks nothing", withClients = "5.7.")
    void unacknowledgedComesBackMarked() throws Exception {
        send(queue(), "0");
        for (int delivery = 1; delivery <= 2; delivery++) {
            ActiveMQConnection connection = connect();
            expectDelivery(delivery, expect(connection.createSession(false, Session.CLIENT_ACKNOWLEDGE).createConsumer(queue()), "0"));
            connection.close();
        }
    }

    @Check
    void onlyWhatWasSeenIsMarked() throws Exception {
        send(queue(), numbers(0, 4));
        Session session = session(Session.CLIENT_ACKNOWLEDGE);
        ActiveMQMessageConsumer first = (ActiveMQMessageConsumer) session.createConsumer(queue());
        expect(first, "0", "1");
        await("the rest is prefetched", () -> first.getMessageSize() == 2);
        first.close();
        roundTrip(((ActiveMQSession) session).getConnection());
        MessageConsumer second = consumer(queue());
        for (int i = 0; i < 4; i++) {
            expectDelivery(i < 2 ? 2 : 1, expect(second, "" + i));
        }
    }

    @Check
    void aLostSocketMarksAllThatWasSent() throws Exception {
        send(queue(), "0", "1");
        Proxy proxy = new Proxy();
        ActiveMQConnection connection = connectDoomed(proxy, "");
        ActiveMQMessageConsumer lost = (ActiveMQMessageConsumer) session(connection).createConsumer(queue());
        await("both are prefetched", () -> lost.getMessageSize() == 2);
        proxy.cut();
        MessageConsumer next = consumer(queue());
        expectDelivery(2, expect(next, "0"));
        expectDelivery(2, expect(next, "1"));
    }

    @Check
    void recover() throws Exception {
        send(queue(), numbers(0, 4));
        Session session = session(Session.CLIENT_ACKNOWLEDGE, NO_BACKOFF);
        MessageConsumer consumer = session.createConsumer(queue());
        expect(consumer, "0").acknowledge();
        expect(consumer, "1", "2");
        session.recover();
        expectDelivery(2, expect(consumer, "1", "2"));
        Message last = expect(consumer, "3");
        expectDelivery(1, last);
        last.acknowledge();
        expectOnly(consumer);
        session.close();
        expectLeft(queue());
    }

    @Check
    void poisonGoesToTheDeadLetterQueue() throws Exception {
        Message sent = text("poison", "owner", name);
        send(queue(), sent);
        send(queue(), "good");
        Session session = session(Session.SESSION_TRANSACTED, NO_BACKOFF);
        MessageConsumer consumer = session.createConsumer(queue());
        for (int delivery = 1; delivery <= 7; delivery++) {
            expectDelivery(delivery, expect(consumer, "poison"));
            session.rollback();
        }
        expect(consumer, "good");
        session.commit();
        session.close();
        Message dead = deadLetter();
        equal("poison", body(dead));
        equal(sent.getJMSMessageID(), dead.getJMSMessageID());
        equal(queue(), ((ActiveMQMessage) dead).getOriginalDestination());
        if (!CLIENT.startsWith("5.7.")) { // which gives no cause
            String cause = dead.getStringProperty("dlqDeliveryFailureCause");
            check(cause.contains("RedeliveryPolicy"), "the client's reason is in: " + cause);
        }
        expectLeft(queue());
    }

    @Check
    void aListenerThatThrows() throws Exception {
        send(queue(), text("poison", "owner", name));
        send(queue(), "good");
        BlockingQueue<Message> handled = new LinkedBlockingQueue<>();
        consumer(queue(), NO_BACKOFF, "jms.redeliveryPolicy.maximumRedeliveries=2").setMessageListener(message -> {
            handled.add(message);
            if (handled.size() <= 3) {
                throw new IllegalArgumentException("the listener refuses it");
            }
        });
        await("four deliveries", () -> handled.size() == 4);
        for (String want : List.of("poison", "poison", "poison", "good")) {
            equal(want, body(take(handled)));
        }
        String cause = deadLetter().getStringProperty("dlqDeliveryFailureCause");
        check(cause.contains("the listener refuses it"), "the listener's reason is in: " + cause);
    }

    @Check
    void aConsumerThatKeepsClosing() throws Exception {
        send(queue(), text("stuck", "owner", name));
        ActiveMQConnection connection = connect("jms.redeliveryPolicy.maximumRedeliveries=-1");
        for (int delivery = 1; delivery <= 7; delivery++) {
            Session session = connection.createSession(false, Session.CLIENT_ACKNOWLEDGE);
            expectDelivery(delivery, expect(session.createConsumer(queue()), "stuck"));
            session.close();
        }
        // Spillway has a limit on deliveries of its own. ActiveMQ leaves that to clients.
        expect(session(connection).createConsumer(differs(queue("ActiveMQ.DLQ"), queue()), "owner = '" + name + "'"), "stuck");
    }

    /** A session or a connection that closes tells only the last message that any of its consumers delivered. */
    @Check
    void whatOnlyWaitedInThePrefetchStaysAlive() throws Exception {
        send(queue("$.unread"), "0", "1");
        for (int round = 0; round < 9; round++) {
            ActiveMQConnection connection = connect();
            ActiveMQMessageConsumer unread = (ActiveMQMessageConsumer) session(connection).createConsumer(queue("$.unread"));
            await("both are prefetched", () -> unread.getMessageSize() == 2);
            send(queue("$.read"), "later");
            expect(session(connection).createConsumer(queue("$.read")), "later");
            connection.close();
        }
        expect(consumer(queue("$.unread"), "jms.redeliveryPolicy.maximumRedeliveries=-1"), "0", "1");
    }

    @Check
    void poisonThatIsNotPersistent() throws Exception {
        Session session = session(Session.SESSION_TRANSACTED, NO_BACKOFF, "jms.redeliveryPolicy.maximumRedeliveries=0");
        MessageConsumer consumer = session.createConsumer(queue());
        for (int mode : new int[] {DeliveryMode.NON_PERSISTENT, DeliveryMode.PERSISTENT}) {
            send(queue(), text("poison", "owner", name), mode, 4, 0);
            expect(consumer, "poison");
            session.rollback();
        }
        // ActiveMQ drops the first.
        expectOnly(session(connect()).createConsumer(queue("ActiveMQ.DLQ"), "owner = '" + name + "'"),
                differs(new String[] {"poison", "poison"}, new String[] {"poison"}));
    }

    /** The client takes the most urgent message of its buffer first, so the range that it acknowledges has gaps. */
    @Check(spillwayOnly = "ActiveMQ settles such a range in the order of its dispatch")
    void aClientThatReordersByPriority() throws Exception {
        Session session = session(Session.CLIENT_ACKNOWLEDGE, "jms.messagePrioritySupported=true");
        ActiveMQMessageConsumer consumer = (ActiveMQMessageConsumer) session.createConsumer(queue());
        for (int priority : new int[] {7, 4, 9, 4, 8}) {
            int before = consumer.getMessageSize();
            send(queue(), text("" + priority), DeliveryMode.PERSISTENT, priority, 0);
            await("it is prefetched", () -> consumer.getMessageSize() > before);
        }
        expect(consumer, "9", "8").acknowledge();
        session.close();
        expectLeft(queue(), "7", "4", "4");
    }

    @Check
    void closingRightAfterSettingAListener() throws Exception {
        send(queue(), numbers(0, 100));
        BlockingQueue<Message> handled = new LinkedBlockingQueue<>();
        Session session = session(connect());
        for (int i = 0; i < 5; i++) {
            MessageConsumer consumer = session.createConsumer(queue());
            consumer.setMessageListener(handled::add);
            consumer.close();
        }
        session.createConsumer(queue()).setMessageListener(handled::add);
        Set<String> missing = new HashSet<>(List.of(numbers(0, 100)));
        while (!missing.isEmpty()) {
            missing.remove(body(take(handled)));
        }
    }
}

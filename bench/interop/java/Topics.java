import java.util.List;
import javax.jms.DeliveryMode;
import javax.jms.InvalidDestinationException;
import javax.jms.JMSException;
import javax.jms.MessageConsumer;
import javax.jms.Session;
import javax.jms.Topic;
import org.apache.activemq.ActiveMQConnection;
import org.apache.activemq.ActiveMQSession;

/** Topics and their subscriptions. */
final class Topics extends Case {
    /** Leaves a durable subscription with nobody there. */
    private void subscribeAndLeave(Topic topic, String selector) throws JMSException {
        ActiveMQConnection connection = connectNamed();
        session(connection).createDurableSubscriber(topic, "sub", selector, false);
        connection.close();
    }

    @Check
    void everySubscriberGetsEveryMessage() throws Exception {
        Session session = session(connect());
        List<MessageConsumer> consumers = List.of(session.createConsumer(topic()), session.createConsumer(topic()), consumer(topic()));
        send(topic(), numbers(0, 20));
        for (MessageConsumer consumer : consumers) {
            equal(topic(), expect(consumer, numbers(0, 20)).getJMSDestination());
        }
    }

    @Check
    void aQueueOfTheSameNameIsSeparate() throws Exception {
        MessageConsumer fromTopic = consumer(topic());
        send(queue(), "for the queue");
        send(topic(), "for the topic");
        expectOnly(fromTopic, "for the topic");
        expectLeft(queue(), "for the queue");
    }

    @Check
    void withNoSubscriberNothingIsKept() throws Exception {
        send(topic(), "confirmed and dropped");
        MessageConsumer plain = consumer(topic());
        MessageConsumer durable = session(connectNamed()).createDurableSubscriber(topic(), "sub");
        send(topic(), "later");
        expect(plain, "later");
        expect(durable, "later");
    }

    @Check
    void noLocal() throws Exception {
        ActiveMQConnection connection = connectNamed();
        MessageConsumer plain = session(connection).createConsumer(topic(), null, true);
        MessageConsumer durable = session(connection).createDurableSubscriber(topic(), "sub", null, true);
        MessageConsumer all = session(connection).createConsumer(topic());
        send(session(connection), topic(), "own");
        send(topic(), "other");
        expect(plain, "other");
        expect(durable, "other");
        expect(all, "own", "other");
    }

    @Check
    void durableKeepsMessagesWhileAway() throws Exception {
        subscribeAndLeave(topic(), null);
        send(topic(), numbers(0, 150)); // more than its prefetch
        ActiveMQConnection connection = connectNamed();
        expect(session(connection).createDurableSubscriber(topic(), "sub"), numbers(0, 120));
        connection.close();
        expectOnly(session(connectNamed()).createDurableSubscriber(topic(), "sub"), numbers(120, 150));
    }

    @Check
    void durableKeepsNonPersistentMessagesToo() throws Exception {
        subscribeAndLeave(topic(), null);
        send(topic(), text("0"), DeliveryMode.NON_PERSISTENT, 4, 0);
        roundTrip(((ActiveMQSession) sender()).getConnection());
        expect(session(connectNamed()).createDurableSubscriber(topic(), "sub"), "0");
    }

    @Check
    void durableRedeliversWhatWasNotAcknowledged() throws Exception {
        ActiveMQConnection connection = connectNamed();
        MessageConsumer first = connection.createSession(false, Session.CLIENT_ACKNOWLEDGE).createDurableSubscriber(topic(), "sub");
        send(topic(), "0", "1");
        expect(first, "0").acknowledge();
        expect(first, "1");
        connection.close();
        expectDelivery(2, expect(session(connectNamed()).createDurableSubscriber(topic(), "sub"), "1"));
    }

    @Check
    void durableWithASelectorAndAWildcard() throws Exception {
        subscribeAndLeave(topic("$.*"), "n > 1");
        send(topic("$.a"), text("small", "n", 1));
        send(topic("$.a"), text("big", "n", 2));
        expectOnly(session(connectNamed()).createDurableSubscriber(topic("$.*"), "sub", "n > 1", false), "big");
    }

    @Check
    void anotherSelectorDropsTheBacklog() throws Exception {
        subscribeAndLeave(topic(), "n > 0");
        send(topic(), text("old", "n", 5));
        MessageConsumer consumer = session(connectNamed()).createDurableSubscriber(topic(), "sub", "n > 1", false);
        send(topic(), text("new", "n", 5));
        expect(consumer, "new");
    }

    @Check
    void namesBelongToTheClientId() throws Exception {
        subscribeAndLeave(topic(), null);
        send(topic(), "0");
        MessageConsumer other = session(connect("jms.clientID=other" + name)).createDurableSubscriber(topic(), "sub");
        send(topic(), "1");
        expect(other, "1");
        expect(session(connectNamed()).createDurableSubscriber(topic(), "sub"), "0", "1");
    }

    @Check(spillwayOnly = ONLY_JAKARTA, withClients = {"5.7.", "5.15."})
    void unsubscribe() throws Exception {
        Session session = session(connectNamed());
        MessageConsumer consumer = session.createDurableSubscriber(topic(), "sub");
        fails(JMSException.class, () -> session.unsubscribe("sub"));
        fails(JMSException.class, () -> session.createDurableSubscriber(topic(), "sub"));
        consumer.close();
        send(topic(), "dropped");
        session.unsubscribe("sub");
        fails(InvalidDestinationException.class, () -> session.unsubscribe("sub"));
        MessageConsumer anew = session.createDurableSubscriber(topic(), "sub");
        send(topic(), "new");
        expect(anew, "new");
    }
}

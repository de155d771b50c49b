import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.Future;
import javax.jms.DeliveryMode;
import javax.jms.Destination;
import javax.jms.InvalidDestinationException;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.Queue;
import javax.jms.QueueRequestor;
import javax.jms.Session;
import javax.jms.TemporaryQueue;
import javax.jms.TemporaryTopic;
import javax.jms.Topic;
import org.apache.activemq.ActiveMQConnection;
import org.apache.activemq.command.ActiveMQDestination;

/** Temporary, wildcard, composite and virtual destinations. */
final class Destinations extends Case {
    private static Set<String> receiveAll(MessageConsumer consumer, int count) throws JMSException {
        Set<String> all = new HashSet<>();
        for (int i = 0; i < count; i++) {
            Message message = receive(consumer);
            all.add(body(message) + " at " + message.getJMSDestination().toString().replaceAll("://\\w+", ""));
        }
        expectOnly(consumer);
        return all;
    }

    /** Answers requests on a connection of its own, with their body and "!". */
    private Future<Void> replier(int requests) throws JMSException {
        Session session = session(connect());
        MessageConsumer consumer = session.createConsumer(queue());
        return inBackground(() -> {
            for (int i = 0; i < requests; i++) {
                Message request = receive(consumer);
                Message reply = session.createTextMessage(body(request) + "!");
                reply.setJMSCorrelationID(request.getJMSMessageID());
                session.createProducer(request.getJMSReplyTo()).send(reply);
            }
        });
    }

    /** The replier refuses to send unless it has heard of the destination before the request that names it. */
    @Check
    void requestsWithANewTemporaryEachTime() throws Exception {
        Future<Void> replier = replier(40);
        for (int i = 0; i < 40; i++) {
            Destination replies = i % 2 == 0 ? sender().createTemporaryQueue() : sender().createTemporaryTopic();
            MessageConsumer consumer = sender().createConsumer(replies);
            Message request = text("" + i);
            request.setJMSReplyTo(replies);
            send(queue(), request, DeliveryMode.NON_PERSISTENT, 4, 0);
            Message reply = expect(consumer, i + "!");
            equal(request.getJMSMessageID(), reply.getJMSCorrelationID());
            equal(replies, reply.getJMSDestination());
            consumer.close();
        }
        replier.get();
    }

    @Check
    void aReplierThatConnectsLater() throws Exception {
        TemporaryQueue replies = sender().createTemporaryQueue();
        Message request = text("0");
        request.setJMSReplyTo(replies);
        send(queue(), request);
        replier(1).get();
        expect(sender().createConsumer(replies), "0!");
    }

    @Check
    void queueRequestor() throws Exception {
        replier(1);
        QueueRequestor requestor = new QueueRequestor(connect().createQueueSession(false, Session.AUTO_ACKNOWLEDGE), queue());
        equal("0!", body(requestor.request(text("0"))));
    }

    @Check
    void aTemporaryEndsWhenDeletedOrWithItsConnection() throws Exception {
        ActiveMQConnection owner = connect();
        ActiveMQConnection watcher = connect();
        TemporaryQueue deleted = session(owner).createTemporaryQueue();
        TemporaryTopic orphaned = session(owner).createTemporaryTopic();
        await("the other connection hears of them", () -> !watcher.isDeleted((ActiveMQDestination) orphaned));
        fails(InvalidDestinationException.class, () -> session(watcher).createConsumer(deleted));
        send(session(watcher), deleted, "dropped with it");

        deleted.delete();
        await("it hears of the deletion", () -> watcher.isDeleted((ActiveMQDestination) deleted));
        owner.close();
        await("it hears of the owner's end", () -> watcher.isDeleted((ActiveMQDestination) orphaned));

        Session unaware = session(connect("jms.watchTopicAdvisories=false"));
        fails(JMSException.class, () -> unaware.createProducer(null).send(deleted, text("refused")));
        send(unaware, queue(), "still served");
        expectLeft(queue(), "still served");
    }

    @Check
    void wildcardsOverTopics() throws Exception {
        MessageConsumer one = consumer(topic("$.*"));
        MessageConsumer any = consumer(topic("$.>"));
        send(topic(), "0");
        send(topic("$.a"), "1");
        send(topic("$.a.b"), "2");
        equal(Set.of("1 at topic.a"), receiveAll(one, 1));
        equal(Set.of("0 at topic", "1 at topic.a", "2 at topic.a.b"), receiveAll(any, 3));
    }

    @Check
    void wildcardsOverQueues() throws Exception {
        send(queue("$.old.x"), "0");
        MessageConsumer consumer = consumer(queue("$.*.x"));
        send(queue("$.new.x"), "1");
        send(queue("$.new.y"), "2");
        equal(Set.of("0 at queue.old.x", "1 at queue.new.x"), receiveAll(consumer, 2));
        consumer.close();
        expectLeft(queue("$.old.x"));
        expectLeft(queue("$.new.y"), "2");
    }

    @Check
    void sendingToAComposite() throws Exception {
        MessageConsumer subscriber = consumer(topic("$.c"));
        send(queue("$.a,$.b,topic://$.c"), "0", "1");
        expectLeft(queue("$.a"), "0", "1");
        expectLeft(queue("$.b"), "0", "1");
        expectOnly(subscriber, "0", "1");
    }

    @Check
    void sendingToACompositeInATransaction() throws Exception {
        Session session = session(Session.SESSION_TRANSACTED);
        send(session, queue("$.a,$.b"), "undone");
        session.rollback();
        send(session, queue("$.a,$.b"), "0");
        session.commit();
        expectLeft(queue("$.a"), "0");
        expectLeft(queue("$.b"), "0");
    }

    @Check
    void consumingFromAComposite() throws Exception {
        MessageConsumer fromQueues = consumer(queue("$.a,$.b"));
        MessageConsumer fromTopics = consumer(topic("$.a,$.b"));
        for (String part : List.of("a", "b", "c")) {
            send(queue("$." + part), part);
            send(topic("$." + part), part);
        }
        equal(Set.of("a at queue.a", "b at queue.b"), receiveAll(fromQueues, 2));
        equal(Set.of("a at topic.a", "b at topic.b"), receiveAll(fromTopics, 2));
        fromQueues.close();
        expectLeft(queue("$.a"));
        expectLeft(queue("$.b"));
    }

    @Check
    void virtualTopics() throws Exception {
        Topic topic = topic("VirtualTopic.$");
        Queue a = queue("Consumer.A.VirtualTopic.$");
        Queue b = queue("Consumer.B.VirtualTopic.$");
        send(topic, "before they exist");
        MessageConsumer present = consumer(a);
        consumer(b).close();
        MessageConsumer subscriber = consumer(topic);
        send(topic, "0", "1");
        equal(a, expect(present, "0", "1").getJMSDestination());
        equal(topic, expect(subscriber, "0", "1").getJMSDestination());
        expectLeft(b, "0", "1");
    }

    @Check
    void aVirtualTopicInATransactionAndWithASelector() throws Exception {
        MessageConsumer consumer = session(connect()).createConsumer(queue("Consumer.A.VirtualTopic.$"), "n IS NULL");
        send(topic("VirtualTopic.$"), text("not selected", "n", 1));
        Session session = session(Session.SESSION_TRANSACTED);
        send(session, topic("VirtualTopic.$"), "undone");
        session.rollback();
        send(session, topic("VirtualTopic.$"), "0");
        session.commit();
        expectOnly(consumer, "0");
    }

    @Check
    void aConsumerKeepsAQueueFromBeingDestroyed() throws Exception {
        MessageConsumer consumer = consumer(queue());
        fails(JMSException.class, () -> connect().destroyDestination((ActiveMQDestination) queue()));
        send(queue(), "0");
        expect(consumer, "0");
    }

    @Check
    void destroying() throws Exception {
        ActiveMQConnection connection = connect();
        send(queue(), "dropped");
        connection.destroyDestination((ActiveMQDestination) queue());
        expectLeft(queue());
    }
}

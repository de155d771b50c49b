import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.Future;
import javax.jms.DeliveryMode;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.MessageProducer;
import javax.jms.Session;
import javax.jms.TemporaryQueue;
import javax.jms.TransactionRolledBackException;
import org.apache.activemq.ActiveMQConnection;
import org.apache.activemq.ActiveMQMessageConsumer;
import org.apache.activemq.command.ActiveMQDestination;

/** A failover: client, across a lost socket or a broker that is killed. */
final class Failover extends Case {
    private ActiveMQConnection connectThrough(Proxy proxy, String options) throws JMSException {
        ActiveMQConnection connection = open("failover:(tcp://" + proxy.address() + ")?maxReconnectDelay=100" + options);
        connection.start();
        return connection;
    }

    @Check(restarts = true)
    void producersAndConsumersGoOn() throws Exception {
        MessageProducer producer = sender().createProducer(queue());
        MessageConsumer consumer = session(connect("jms.sendAcksAsync=false")).createConsumer(queue());
        ActiveMQConnection subscribing = connect();
        MessageConsumer subscriber = session(subscribing).createConsumer(topic());
        producer.send(text("before"));
        expect(consumer, "before");
        restart();
        producer.send(text("after"));
        expectOnly(consumer, "after");
        roundTrip(subscribing);
        send(topic(), "after");
        expect(subscriber, "after");
    }

    @Check(restarts = true)
    void confirmedMessagesSurvive() throws Exception {
        Message sent = text(Messages.UNICODE, "n", (short) 1);
        send(queue(), text("gone"), DeliveryMode.NON_PERSISTENT, 4, 0);
        send(queue(), sent);
        send(queue(), numbers(0, 20));
        restart();
        MessageConsumer consumer = consumer(queue());
        Message got = expect(consumer, Messages.UNICODE);
        equal(sent.getJMSMessageID(), got.getJMSMessageID());
        equal((short) 1, got.getObjectProperty("n"));
        expectOnly(consumer, numbers(0, 20));
    }

    @Check(restarts = true)
    void prefetchedMessagesAreNotLostOrRepeated() throws Exception {
        send(queue(), numbers(0, 20));
        ActiveMQConnection connection = connect();
        ActiveMQMessageConsumer consumer = (ActiveMQMessageConsumer) session(connection).createConsumer(queue());
        await("all are prefetched", () -> consumer.getMessageSize() == 20);
        restart();
        roundTrip(connection);
        expectOnly(consumer, numbers(0, 20));
    }

    @Check(restarts = true)
    void anOpenTransactionOfSendsIsReplayed() throws Exception {
        ActiveMQConnection connection = connect();
        Session session = connection.createSession(true, Session.SESSION_TRANSACTED);
        MessageProducer producer = session.createProducer(queue());
        producer.send(text("0"));
        producer.send(text("1"));
        roundTrip(connection);
        restart();
        producer.send(text("2"));
        roundTrip(connection);
        session.commit();
        expectLeft(queue(), "0", "1", "2");
    }

    @Check(restarts = true)
    void anOpenTransactionOfReceivesTakesEffectOnce() throws Exception {
        ActiveMQConnection connection = connect(NO_BACKOFF);
        connection.setConsumerFailoverRedeliveryWaitPeriod(4000); // 5.7 trips over a redelivery that crosses its commit
        Session session = connection.createSession(true, Session.SESSION_TRANSACTED);
        MessageConsumer consumer = session.createConsumer(queue("$.in"));
        MessageProducer producer = session.createProducer(queue("$.out"));
        send(queue("$.in"), "0"); // only now: 5.7 does not know a message again that came before its consumer had started
        producer.send(text(body(receive(consumer))));
        restart();
        roundTrip(connection);
        if (!CLIENT.startsWith("5.7.")) { // newer clients give the transaction up by themselves
            fails(TransactionRolledBackException.class, session::commit);
            producer.send(text(body(receive(consumer))));
        }
        session.commit();
        session.close();
        expectLeft(queue("$.in"));
        expectLeft(queue("$.out"), "0");
    }

    @Check(restarts = true)
    void aTemporaryQueueComesBack() throws Exception {
        ActiveMQConnection owner = connect();
        TemporaryQueue replies = session(owner).createTemporaryQueue();
        MessageConsumer consumer = session(owner).createConsumer(replies);
        restart();
        roundTrip(owner);
        ActiveMQConnection other = connect();
        await("another connection hears of it", () -> !other.isDeleted((ActiveMQDestination) replies));
        send(session(other), replies, "0");
        expect(consumer, "0");
    }

    @Check(restarts = true)
    void durableSubscribersGoOn() throws Exception {
        MessageConsumer present = session(connect("jms.clientID=" + name)).createDurableSubscriber(topic(), "present");
        Session other = session(connect("jms.clientID=other" + name));
        other.createDurableSubscriber(topic(), "away").close();
        send(topic(), "before");
        restart();
        send(topic(), "after");
        expectOnly(other.createDurableSubscriber(topic(), "away"), "before", "after");
        expectOnly(present, "before", "after");
    }

    @Check(restarts = true)
    void aWaitingPullIsRepeated() throws Exception {
        MessageConsumer consumer = consumer(queue(), "jms.prefetchPolicy.all=0");
        Future<Void> waiting = inBackground(() -> equal("0", body(consumer.receive())));
        restart();
        send(queue(), "0");
        waiting.get();
    }

    @Check(restarts = true, spillwayOnly = "ActiveMQ forgets an empty queue that is newer than its last checkpoint")
    void anEmptyVirtualTopicQueueSurvives() throws Exception {
        ActiveMQConnection connection = connect();
        session(connection).createConsumer(queue("Consumer.A.VirtualTopic.$"));
        connection.close();
        send(queue(), "a later sync");
        restart();
        send(topic("VirtualTopic.$"), "0");
        expectLeft(queue("Consumer.A.VirtualTopic.$"), "0");
    }

    @Check(restarts = true)
    void aScheduledMessageSurvives() throws Exception {
        send(queue(), text("0", "AMQ_SCHEDULED_DELAY", 4000L));
        restart();
        expect(consumer(queue()), "0");
    }

    /** Sends a message whose receipt is lost, and consumes it. After the interruption, the client sends it again. */
    private void resend(Proxy proxy, Action interruption) throws Exception {
        Session session = session(connectThrough(proxy, ""));
        MessageProducer producer = session.createProducer(queue());
        proxy.dropReplies();
        Future<Void> sending = inBackground(() -> producer.send(session.createTextMessage("once")));
        ActiveMQConnection consuming = connect();
        expect(session(consuming).createConsumer(queue()), "once");
        consuming.close();
        send(queue("$.other"), "a later sync");
        check(!sending.isDone(), "the sender still waits");
        interruption.run();
        sending.get();
        producer.send(session.createTextMessage("next"));
        expectLeft(queue(), "next");
    }

    @Check(restarts = true)
    void aResendAfterARestartIsStoredOnce() throws Exception {
        resend(new Proxy(), Case::restart);
    }

    @Check
    void aResendAfterALostSocketIsStoredOnce() throws Exception {
        Proxy proxy = new Proxy();
        resend(proxy, proxy::cut);
    }

    @Check
    void aStreamAcrossManyLostSockets() throws Exception {
        Proxy proxy = new Proxy();
        Session session = session(connectThrough(proxy, ""));
        Future<Void> sending = inBackground(() -> send(session, queue(), numbers(0, 400)));
        MessageConsumer consumer = consumer(queue());
        for (int from = 0; from < 400; from += 40) {
            expect(consumer, numbers(from, from + 40));
            proxy.cut();
        }
        sending.get();
        expectOnly(consumer);
    }

    /** The client takes a message that it has seen for poison, but none is lost. */
    @Check
    void aConsumerAcrossManyLostSockets() throws Exception {
        send(queue(), numbers(0, 300));
        Proxy proxy = new Proxy();
        ActiveMQConnection connection = connectThrough(proxy, "&jms.prefetchPolicy.all=20");
        if (!SPILLWAY) { // ActiveMQ complains of acks that were meant for an earlier socket
            connection.setExceptionListener(null);
        }
        MessageConsumer consumer = session(connection).createConsumer(queue());
        Set<String> missing = new HashSet<>(List.of(numbers(0, 300)));
        while (!missing.isEmpty()) {
            if (missing.remove(body(receive(consumer))) && missing.size() % 30 == 15) {
                proxy.cut();
            }
        }
    }

    @Check
    void aReconnectEvictsItsOldSocket() throws Exception {
        Proxy proxy = new Proxy();
        ActiveMQConnection connection = connectThrough(proxy, "&jms.clientID=" + name);
        Session session = session(connection);
        MessageConsumer fromQueue = session.createConsumer(queue());
        MessageConsumer durable = session.createDurableSubscriber(topic(), "sub");
        proxy.cutClientSide();
        send(queue(), numbers(0, 5));
        send(topic(), numbers(0, 5));
        roundTrip(connection);
        expectOnly(fromQueue, numbers(0, 5));
        expectOnly(durable, numbers(0, 5));
    }
}

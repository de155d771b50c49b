import java.nio.charset.StandardCharsets;
import javax.jms.DeliveryMode;
import javax.jms.JMSException;
import javax.jms.MessageConsumer;
import javax.jms.MessageProducer;
import javax.jms.Session;
import javax.jms.XAConnection;
import javax.jms.XASession;
import javax.transaction.xa.XAException;
import javax.transaction.xa.XAResource;
import org.apache.activemq.ActiveMQConnection;
import org.apache.activemq.ActiveMQXAConnectionFactory;
import org.apache.activemq.command.XATransactionId;

/** Local transactions, and the refusal of XA. */
final class Transactions extends Case {
    private Session transacted(String... options) throws JMSException {
        return session(Session.SESSION_TRANSACTED, options);
    }

    @Check
    void sendsShowAtCommit() throws Exception {
        MessageConsumer fromQueue = consumer(queue());
        MessageConsumer fromTopic = consumer(topic());
        Session session = transacted();
        send(session, queue(), "undone");
        send(session, topic(), "undone");
        session.rollback();
        send(session, queue(), "0", "1");
        send(session, topic(), "2");
        expectOnly(fromQueue);
        equal(null, fromTopic.receiveNoWait());
        session.commit();
        expectOnly(fromQueue, "0", "1");
        expectOnly(fromTopic, "2");
    }

    @Check
    void emptyOnes() throws Exception {
        Session session = transacted();
        session.commit();
        session.rollback();
        send(session, queue(), "0");
        session.commit();
        session.commit();
        expectLeft(queue(), "0");
    }

    @Check
    void receiveAndSendTogether() throws Exception {
        send(queue("$.in"), "0", "1");
        Session session = transacted(NO_BACKOFF);
        MessageConsumer consumer = session.createConsumer(queue("$.in"));
        expect(consumer, "0");
        send(session, queue("$.out"), "first try");
        session.rollback();
        expectDelivery(2, expect(consumer, "0"));
        send(session, queue("$.out"), "second try");
        session.commit();
        session.close();
        expectLeft(queue("$.in"), "1");
        expectLeft(queue("$.out"), "second try");
    }

    @Check
    void largerThanThePrefetch() throws Exception {
        Session session = transacted("jms.prefetchPolicy.all=10");
        send(session, queue(), numbers(0, 1500));
        session.commit();
        expect(session.createConsumer(queue()), numbers(0, 1490));
        session.commit();
        session.close();
        expectLeft(queue(), numbers(1490, 1500));
    }

    @Check(spillwayOnly = "ActiveMQ takes back the credit of what is rolled back, and stalls")
    void aRollbackLargerThanThePrefetch() throws Exception {
        send(queue(), numbers(0, 100));
        Session session = transacted("jms.prefetchPolicy.all=10", NO_BACKOFF);
        MessageConsumer consumer = session.createConsumer(queue());
        expect(consumer, numbers(0, 40));
        session.rollback();
        expect(consumer, numbers(0, 90));
        session.commit();
        session.close();
        expectLeft(queue(), numbers(90, 100));
    }

    @Check
    void manySmallOnes() throws Exception {
        Session session = transacted("jms.prefetchPolicy.all=1");
        MessageConsumer consumer = session.createConsumer(queue());
        send(queue(), "0");
        for (int i = 0; i < 50; i++) {
            expectDelivery(1, expect(consumer, "" + i));
            send(session, queue(), "" + (i + 1));
            session.commit();
        }
        session.close();
        expectLeft(queue(), "50");
    }

    @Check
    void closingRollsBack() throws Exception {
        send(queue("$.in"), "0");
        Session session = transacted();
        expect(session.createConsumer(queue("$.in")), "0");
        send(session, queue("$.out"), "undone");
        session.close();
        expectDelivery(2, expect(consumer(queue("$.in")), "0"));
        expectLeft(queue("$.out"));
    }

    @Check
    void aLostSocketRollsBack() throws Exception {
        send(queue("$.in"), "0");
        Proxy proxy = new Proxy();
        ActiveMQConnection connection = connectDoomed(proxy, "");
        Session session = connection.createSession(true, Session.SESSION_TRANSACTED);
        expect(session.createConsumer(queue("$.in")), "0");
        send(session, queue("$.out"), "undone");
        roundTrip(connection);
        proxy.cut();
        expectDelivery(2, expect(consumer(queue("$.in")), "0"));
        expectLeft(queue("$.out"));
    }

    @Check
    void aConsumerClosedBeforeTheEnd() throws Exception {
        send(queue(), "0", "1");
        Session session = transacted(NO_BACKOFF);
        MessageConsumer undone = session.createConsumer(queue());
        expect(undone, "0");
        undone.close();
        session.rollback();
        MessageConsumer done = session.createConsumer(queue());
        equal(true, expect(done, "0").getJMSRedelivered());
        done.close();
        session.commit();
        expectLeft(queue(), "1");
    }

    @Check
    void sessionsOfOneConnectionAreApart() throws Exception {
        ActiveMQConnection connection = connect();
        Session kept = connection.createSession(true, Session.SESSION_TRANSACTED);
        Session undone = connection.createSession(true, Session.SESSION_TRANSACTED);
        send(undone, queue(), "undone");
        send(kept, queue(), "kept");
        kept.commit();
        undone.rollback();
        expectLeft(queue(), "kept");
    }

    @Check
    void bothDeliveryModesAndSynchronousSends() throws Exception {
        Session session = transacted("jms.alwaysSyncSend=true");
        MessageProducer producer = session.createProducer(null);
        producer.send(queue("$.a"), text("persistent"));
        producer.send(queue("$.b"), text("not"), DeliveryMode.NON_PERSISTENT, 4, 0);
        MessageConsumer b = consumer(queue("$.b"));
        expectOnly(b);
        session.commit();
        expect(b, "not");
        expectLeft(queue("$.a"), "persistent");
    }

    @Check
    void individualAcksInside() throws Exception {
        send(queue(), numbers(0, 30));
        ActiveMQConnection connection = connect("jms.prefetchPolicy.all=5", NO_BACKOFF);
        connection.setTransactedIndividualAck(true);
        Session session = connection.createSession(true, Session.SESSION_TRANSACTED);
        MessageConsumer consumer = session.createConsumer(queue());
        expect(consumer, numbers(0, 3));
        session.rollback();
        expect(consumer, numbers(0, 20));
        session.commit();
        session.close();
        expectLeft(queue(), numbers(20, 30));
    }

    @Check
    void xa() throws Exception {
        XAConnection connection = new ActiveMQXAConnectionFactory(url()).createXAConnection();
        XASession session = connection.createXASession();
        XATransactionId id = new XATransactionId();
        id.setGlobalTransactionId(name.getBytes(StandardCharsets.UTF_8));
        id.setBranchQualifier(new byte[] {1});
        Action transaction = () -> {
            session.getXAResource().start(id, XAResource.TMNOFLAGS);
            send(session, queue(), "0");
            session.getXAResource().end(id, XAResource.TMSUCCESS);
            session.getXAResource().commit(id, true);
        };
        if (SPILLWAY) { // which has no XA, and says so
            String reason = fails(XAException.class, transaction).getMessage();
            check(reason.contains("XA"), "XA is named in: " + reason);
            roundTrip(connection);
        } else {
            transaction.run();
        }
        connection.close();
        expectLeft(queue(), differs(numbers(0, 0), numbers(0, 1)));
    }
}

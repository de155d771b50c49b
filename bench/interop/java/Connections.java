import java.util.ArrayList;
import java.util.List;
import java.util.Properties;
import java.util.Set;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.Future;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.atomic.AtomicInteger;
import javax.jms.Connection;
import javax.jms.ConnectionFactory;
import javax.jms.DeliveryMode;
import javax.jms.InvalidClientIDException;
import javax.jms.InvalidDestinationException;
import javax.jms.InvalidSelectorException;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.MessageProducer;
import javax.jms.Queue;
import javax.jms.ServerSession;
import javax.jms.Session;
import javax.jms.Topic;
import javax.naming.Context;
import javax.naming.InitialContext;
import org.apache.activemq.ActiveMQConnection;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.apache.activemq.ActiveMQMessageProducer;
import org.apache.activemq.AsyncCallback;

/** Connecting, staying connected, and the ways of sending. */
final class Connections extends Case {
    @Check
    void withAUserAndPassword() throws Exception {
        Connection connection = new ActiveMQConnectionFactory("root", "123456", url()).createConnection();
        connection.start();
        send(session(connection), queue(), "0");
        check(!((ActiveMQConnection) connection).getBrokerName().isEmpty(), "the broker has a name");
        connection.close();
        expectLeft(queue(), "0");
    }

    @Check
    void jndi() throws Exception {
        Properties settings = new Properties();
        settings.put(Context.INITIAL_CONTEXT_FACTORY, "org.apache.activemq.jndi.ActiveMQInitialContextFactory");
        settings.put(Context.PROVIDER_URL, url());
        settings.put("queue.orders", name);
        Context names = new InitialContext(settings);
        Connection connection = ((ConnectionFactory) names.lookup("ConnectionFactory")).createConnection();
        MessageConsumer subscriber = consumer(topic());
        send(session(connection), (Queue) names.lookup("orders"), "0");
        send(session(connection), (Topic) names.lookup("dynamicTopics/" + name), "1");
        connection.close();
        expectLeft(queue(), "0");
        expect(subscriber, "1");
    }

    @Check(spillwayOnly = ONLY_JAKARTA, withClients = {"5.7.", "5.15."})
    void aClientIdHasOneConnection() throws Exception {
        ActiveMQConnection first = connectNamed();
        fails(InvalidClientIDException.class, () -> open(url()).setClientID(name));
        roundTrip(first);
        first.close();
        roundTrip(connectNamed());
        asyncErrors.clear(); // ActiveMQ goes on to drop the one that it refused
    }

    @Check
    void aBadSelector() throws Exception {
        Session session = session(connect());
        fails(InvalidSelectorException.class, () -> session.createConsumer(queue(), "n >"));
        if (SPILLWAY) { // which has only the specification's language; the client lets this through
            fails(InvalidSelectorException.class, () -> session.createConsumer(queue(), "XPATH '//a'"));
        }
        send(queue(), "0");
        expect(session.createConsumer(queue()), "0");
    }

    @Check(spillwayOnly = "ActiveMQ takes any name")
    void aBadDestination() throws Exception {
        Session session = session(connect());
        fails(InvalidDestinationException.class, () -> send(session, queue("$.*"), "0"));
        fails(InvalidDestinationException.class, () -> session.createConsumer(queue("$" + "x".repeat(5000))));
        send(session, queue(), "0");
        expectLeft(queue(), "0");
    }

    @Check
    void keepAlivesHoldAnIdleConnection() throws Exception {
        MessageConsumer consumer = consumer(queue(), "wireFormat.maxInactivityDuration=2000", "wireFormat.maxInactivityDurationInitalDelay=2000");
        equal(null, consumer.receive(5000));
        send(queue(), "0");
        expect(consumer, "0");
    }

    @Check
    void aSilentClientIsDropped() throws Exception {
        send(queue(), "0");
        Proxy proxy = new Proxy();
        ActiveMQConnection silent = connectDoomed(proxy, "?wireFormat.maxInactivityDuration=2000&wireFormat.maxInactivityDurationInitalDelay=2000");
        BlockingQueue<JMSException> told = new LinkedBlockingQueue<>();
        silent.setExceptionListener(told::add);
        expect(silent.createSession(false, Session.CLIENT_ACKNOWLEDGE).createConsumer(queue()), "0");
        proxy.dropRequests();
        expectDelivery(2, expect(consumer(queue()), "0"));
        take(told);
    }

    @Check
    void aProducerWindowIsRefilled() throws Exception {
        for (int mode : new int[] {DeliveryMode.PERSISTENT, DeliveryMode.NON_PERSISTENT}) {
            MessageProducer producer = session(connect("jms.useAsyncSend=true", "jms.producerWindowSize=4096")).createProducer(queue("$." + mode));
            for (String number : numbers(0, 200)) {
                producer.send(text(number, "padding", "x".repeat(1000)), mode, 4, 0);
            }
            expect(consumer(queue("$." + mode)), numbers(0, 200));
        }
    }

    @Check
    void closingKeepsAsynchronousSends() throws Exception {
        ActiveMQConnection connection = connect("jms.useAsyncSend=true");
        send(session(connection), queue(), numbers(0, 500));
        connection.close();
        expectLeft(queue(), numbers(0, 500));
    }

    @Check
    void sendsWithCallbacks() throws Exception {
        AtomicInteger confirmed = new AtomicInteger();
        ActiveMQMessageProducer producer = (ActiveMQMessageProducer) sender().createProducer(queue());
        for (String number : numbers(0, 200)) {
            producer.send(text(number), new AsyncCallback() {
                @Override
                public void onSuccess() {
                    confirmed.incrementAndGet();
                }

                @Override
                public void onException(JMSException e) {
                    asyncErrors.add(e);
                }
            });
        }
        await("all are confirmed", () -> confirmed.get() == 200);
        expectLeft(queue(), numbers(0, 200));
    }

    /** This is how an application server consumes. */
    @Check
    void aConnectionConsumer() throws Exception {
        ActiveMQConnection connection = connect("jms.prefetchPolicy.all=5");
        BlockingQueue<Message> handled = new LinkedBlockingQueue<>();
        Session session = session(connection);
        session.setMessageListener(handled::add);
        ServerSession server = new ServerSession() {
            @Override
            public Session getSession() {
                return session;
            }

            @Override
            public void start() {
                session.run();
            }
        };
        connection.createConnectionConsumer(queue(), null, () -> server, 5);
        send(queue(), numbers(0, 30));
        for (String number : numbers(0, 30)) {
            equal(number, body(take(handled)));
        }
        connection.close();
        // The session acknowledges after its listener returns, which the close may overtake.
        send(queue(), "the end");
        check(Set.of("29", "the end").contains(body(receive(consumer(queue())))), "the rest are settled");
    }

    @Check
    void manySessionsOnOneConnection() throws Exception {
        ActiveMQConnection connection = connect();
        List<Future<Void>> workers = new ArrayList<>();
        for (String worker : numbers(0, 8)) {
            workers.add(inBackground(() -> {
                Session session = session(connection);
                MessageConsumer consumer = session.createConsumer(queue("$." + worker));
                send(session, queue("$." + worker), numbers(0, 25));
                expect(consumer, numbers(0, 25));
            }));
        }
        for (Future<Void> worker : workers) {
            worker.get();
        }
    }
}

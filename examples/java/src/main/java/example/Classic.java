package example;

import jakarta.jms.Connection;
import jakarta.jms.JMSException;
import jakarta.jms.JMSRuntimeException;
import jakarta.jms.Message;
import jakarta.jms.Queue;
import jakarta.jms.Session;
import jakarta.jms.TextMessage;
import jakarta.jms.Topic;
import java.util.concurrent.CountDownLatch;
import org.apache.activemq.ActiveMQConnectionFactory;

/** A queue and a topic, with the classic JMS API. */
public class Classic {
    public static void main(String[] args) throws JMSException, InterruptedException {
        String url = args.length > 0 ? args[0] : "tcp://127.0.0.1:61616";
        try (Connection connection = new ActiveMQConnectionFactory(url).createConnection()) {
            connection.start();
            Session session = connection.createSession(false, Session.AUTO_ACKNOWLEDGE);

            // A queue keeps a message until one consumer takes it.
            Queue invoices = session.createQueue("invoices");
            session.createProducer(invoices).send(session.createTextMessage("invoice 1"));
            System.out.println("received " + text(session.createConsumer(invoices).receive()));

            // A topic gives it to everyone who is listening. Each listener needs a session of its own.
            Topic prices = session.createTopic("prices");
            CountDownLatch heard = new CountDownLatch(2);
            for (String name : new String[] {"shop", "till"}) {
                Session own = connection.createSession(false, Session.AUTO_ACKNOWLEDGE);
                own.createConsumer(prices).setMessageListener(message -> {
                    System.out.println(name + " heard " + text(message));
                    heard.countDown();
                });
            }
            session.createProducer(prices).send(session.createTextMessage("tea costs 3"));
            heard.await();
        }
    }

    private static String text(Message message) {
        try {
            return ((TextMessage) message).getText();
        } catch (JMSException e) {
            throw new JMSRuntimeException(e.getMessage(), e.getErrorCode(), e);
        }
    }
}

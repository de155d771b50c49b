package example;

import jakarta.jms.JMSContext;
import jakarta.jms.JMSException;
import jakarta.jms.JMSRuntimeException;
import jakarta.jms.Message;
import jakarta.jms.Queue;
import jakarta.jms.Topic;
import java.util.concurrent.CountDownLatch;
import org.apache.activemq.ActiveMQConnectionFactory;

/** What {@link Classic} does, with JMSContext. */
public class Simplified {
    public static void main(String[] args) throws InterruptedException {
        String url = args.length > 0 ? args[0] : "tcp://127.0.0.1:61616";
        try (JMSContext context = new ActiveMQConnectionFactory(url).createContext();
                JMSContext shop = context.createContext(JMSContext.AUTO_ACKNOWLEDGE);
                JMSContext till = context.createContext(JMSContext.AUTO_ACKNOWLEDGE)) {
            Queue invoices = context.createQueue("invoices");
            context.createProducer().send(invoices, "invoice 1");
            System.out.println("received " + text(context.createConsumer(invoices).receive()));

            Topic prices = context.createTopic("prices");
            CountDownLatch heard = new CountDownLatch(2);
            listen("shop", shop, prices, heard);
            listen("till", till, prices, heard);
            context.createProducer().send(prices, "tea costs 3");
            heard.await();
        }
    }

    private static void listen(String name, JMSContext context, Topic topic, CountDownLatch heard) {
        context.createConsumer(topic).setMessageListener(message -> {
            System.out.println(name + " heard " + text(message));
            heard.countDown();
        });
    }

    private static String text(Message message) {
        try {
            return message.getBody(String.class);
        } catch (JMSException e) {
            throw new JMSRuntimeException(e.getMessage(), e.getErrorCode(), e);
        }
    }
}

import java.util.Map;
import javax.jms.InvalidDestinationRuntimeException;
import javax.jms.JMSConsumer;
import javax.jms.JMSContext;
import javax.jms.MapMessage;
import javax.jms.Message;
import org.apache.activemq.ActiveMQConnectionFactory;

/** The simplified API of JMS 2.0, which only newer clients have. */
final class Contexts extends Case {
    private JMSContext context(int mode, String... options) {
        return new ActiveMQConnectionFactory(url(options)).createContext(null, null, mode);
    }

    @Check
    void sendAndReceive() throws Exception {
        try (JMSContext context = context(JMSContext.AUTO_ACKNOWLEDGE)) {
            context.createProducer().setProperty("n", 1).setJMSType("t").send(queue(), "text")
                    .send(queue(), new byte[] {1, 2}).send(queue(), Map.<String, Object>of("k", 3L));
            JMSConsumer consumer = context.createConsumer(queue(), "n = 1");
            Message text = consumer.receive(PATIENCE);
            equal("text", text.getBody(String.class));
            equal("t", text.getJMSType());
            equal(new byte[] {1, 2}, Messages.bytes(consumer.receive(PATIENCE)));
            equal(3L, ((MapMessage) consumer.receive(PATIENCE)).getObject("k"));
        }
    }

    @Check
    void transacted() throws Exception {
        try (JMSContext context = context(JMSContext.SESSION_TRANSACTED)) {
            context.createProducer().send(queue(), "undone");
            context.rollback();
            context.createProducer().send(queue(), "0");
            context.commit();
        }
        expectLeft(queue(), "0");
    }

    @Check
    void clientAcknowledge() throws Exception {
        send(queue(), "0", "1");
        try (JMSContext context = context(JMSContext.CLIENT_ACKNOWLEDGE)) {
            JMSConsumer consumer = context.createConsumer(queue());
            equal("0", body(consumer.receive(PATIENCE)));
            context.acknowledge();
            equal("1", body(consumer.receive(PATIENCE)));
        }
        expectLeft(queue(), "1");
    }

    @Check
    void durableConsumer() throws Exception {
        try (JMSContext context = context(JMSContext.AUTO_ACKNOWLEDGE, "jms.clientID=" + name)) {
            context.createDurableConsumer(topic(), "sub").close();
            send(topic(), "0");
            try (JMSConsumer consumer = context.createDurableConsumer(topic(), "sub")) {
                equal("0", body(consumer.receive(PATIENCE)));
            }
            context.unsubscribe("sub");
            fails(InvalidDestinationRuntimeException.class, () -> context.unsubscribe("sub"));
        }
    }
}

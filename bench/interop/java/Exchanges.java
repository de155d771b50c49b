import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.Future;
import javax.jms.BytesMessage;
import javax.jms.DeliveryMode;
import javax.jms.JMSException;
import javax.jms.MapMessage;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.MessageProducer;
import javax.jms.ObjectMessage;
import javax.jms.Session;
import javax.jms.StreamMessage;
import org.apache.activemq.ActiveMQConnection;
import org.apache.activemq.command.ActiveMQMessage;

/** Java with STOMP, and with the Go client, whose side is in exchange_test.go. */
final class Exchanges extends Case {
    private static final String GO = "the Go client speaks only to Spillway";
    private static final String TEXT = "你好 😀";
    private static final byte[] BYTES = {0, 1, (byte) 0xff};
    /** 2100-01-01. */
    private static final long EXPIRY = 4_102_444_800_000L;

    private Message withHeaders(Message message) throws JMSException {
        for (Map.Entry<String, Object> entry : Messages.TYPED.entrySet()) {
            message.setObjectProperty(entry.getKey(), entry.getValue());
        }
        message.setJMSCorrelationID("correlation");
        message.setJMSType("type");
        message.setJMSReplyTo(queue("replies"));
        message.setStringProperty("JMSXGroupID", "group");
        return message;
    }

    private static void expectHeaders(Message message) throws JMSException {
        equal(new Object[] {"correlation", "type", "queue://replies", "group", 7, EXPIRY, DeliveryMode.PERSISTENT}, new Object[] {
            message.getJMSCorrelationID(), message.getJMSType(), message.getJMSReplyTo().toString(), message.getStringProperty("JMSXGroupID"),
            message.getJMSPriority(), message.getJMSExpiration(), message.getJMSDeliveryMode()});
    }

    private void toGo(String... options) throws JMSException {
        Session session = session(connect(options));
        BytesMessage bytes = session.createBytesMessage();
        bytes.writeBytes(BYTES);
        MapMessage map = session.createMapMessage();
        for (Map.Entry<String, Object> entry : Messages.TYPED.entrySet()) {
            map.setObject(entry.getKey(), entry.getValue());
        }
        StreamMessage stream = session.createStreamMessage();
        for (Object value : List.of(TEXT, (short) 1, 2L, 1.5f, BYTES)) {
            stream.writeObject(value);
        }
        MessageProducer producer = session.createProducer(queue());
        List<String> sent = new ArrayList<>();
        for (Message message : List.of(session.createTextMessage(TEXT), bytes, map, stream, session.createMessage())) {
            producer.send(withHeaders(message), DeliveryMode.PERSISTENT, 7, 600_000);
            sent.add(message.getJMSMessageID() + " " + message.getJMSTimestamp() + " " + message.getJMSExpiration());
        }
        equal(String.join(",", sent), Harness.ask("expect", name));
    }

    @Check(spillwayOnly = GO)
    void javaToGo() throws Exception {
        toGo();
    }

    @Check(spillwayOnly = GO)
    void javaToGoCompressed() throws Exception {
        toGo("jms.useCompression=true");
    }

    @Check(spillwayOnly = GO)
    void goToJava() throws Exception {
        Harness.ask("send", name);
        MessageConsumer consumer = consumer(queue());
        List<Message> got = new ArrayList<>();
        Set<String> ids = new HashSet<>();
        for (int i = 0; i < 5; i++) {
            Message message = receive(consumer);
            expectHeaders(message);
            Map<String, Object> properties = Messages.properties(message);
            properties.keySet().removeIf(key -> key.startsWith("JMSX"));
            equal(Messages.TYPED, properties);
            check(message.getJMSMessageID().startsWith("ID:") && ids.add(message.getJMSMessageID()), "each has an id of its own");
            got.add(message);
        }
        equal(TEXT, body(got.get(0)));
        equal(BYTES, Messages.bytes(got.get(1)));
        for (Map.Entry<String, Object> entry : Messages.TYPED.entrySet()) {
            equal(entry.getValue(), ((MapMessage) got.get(2)).getObject(entry.getKey()));
        }
        for (Object value : List.of(TEXT, (short) 1, 2L, 1.5f, BYTES)) {
            equal(value, ((StreamMessage) got.get(3)).readObject());
        }
        equal(ActiveMQMessage.class, got.get(4).getClass());
    }

    @Check(spillwayOnly = GO)
    void aJavaObjectPassesThroughGo() throws Exception {
        send(queue(), sender().createObjectMessage(TEXT));
        Harness.ask("forward", name);
        equal(TEXT, ((ObjectMessage) receive(consumer(queue("$.next")))).getObject());
    }

    @Check(spillwayOnly = GO)
    void goRepliesToJava() throws Exception {
        Message request = text("ping");
        request.setJMSReplyTo(sender().createTemporaryQueue());
        send(queue(), request);
        Harness.ask("reply", name);
        expect(sender().createConsumer(request.getJMSReplyTo(), "JMSCorrelationID = '" + request.getJMSMessageID() + "'"), "ping!");
    }

    @Check(spillwayOnly = GO)
    void javaRepliesToGo() throws Exception {
        Future<Void> replying = replyOnce();
        equal("ping!", Harness.ask("request", name));
        replying.get();
    }

    private Future<Void> replyOnce() throws JMSException {
        Session session = session(connect());
        MessageConsumer consumer = session.createConsumer(queue());
        return inBackground(() -> {
            Message request = receive(consumer);
            Message reply = session.createTextMessage(body(request) + "!");
            reply.setJMSCorrelationID(request.getJMSCorrelationID());
            session.createProducer(request.getJMSReplyTo()).send(reply);
        });
    }

    @Check
    void javaToStomp() throws Exception {
        try (Stomp stomp = new Stomp()) {
            stomp.subscribe("/queue/" + name);
            Session session = session(connect("jms.useCompression=true"));
            Message text = withHeaders(session.createTextMessage(TEXT));
            session.createProducer(queue()).send(text, DeliveryMode.PERSISTENT, 7, 600_000);
            Stomp.Frame frame = stomp.read("MESSAGE");
            equal(TEXT, frame.text());
            Map<String, Object> want = new HashMap<>(Messages.TYPED);
            want.putAll(Map.of("correlation-id", "correlation", "type", "type", "reply-to", "/queue/replies",
                    "priority", 7, "persistent", true, "expires", text.getJMSExpiration(), "timestamp", text.getJMSTimestamp(),
                    "message-id", text.getJMSMessageID().replace(":", "\\c"), "destination", "/queue/" + name));
            want.put("JMSXGroupID", differs("group", null)); // ActiveMQ leaves it out
            want.forEach((header, value) -> equal(header + ":" + value, header + ":" + frame.headers().get(header)));

            BytesMessage bytes = session.createBytesMessage();
            bytes.writeBytes(BYTES);
            session.createProducer(queue()).send(bytes);
            equal(BYTES, stomp.read("MESSAGE").body());
        }
    }

    @Check
    void stompToJava() throws Exception {
        try (Stomp stomp = new Stomp()) {
            MessageConsumer consumer = consumer(queue());
            stomp.send("/queue/" + name, TEXT, "correlation-id:correlation", "type:type", "reply-to:/queue/replies", "JMSXGroupID:group",
                    "priority:7", "expires:" + EXPIRY, "persistent:true", "n:5", "text:你好\\cé");
            Message text = expect(consumer, TEXT);
            expectHeaders(text);
            equal("5", text.getObjectProperty("n"));
            equal("你好:é", text.getObjectProperty("text"));

            stomp.send("/queue/" + name, BYTES, "content-length:3");
            Message bytes = receive(consumer);
            equal(BYTES, Messages.bytes(bytes));
            // Spillway keeps a message unless it is told not to.
            equal(differs(DeliveryMode.PERSISTENT, DeliveryMode.NON_PERSISTENT), bytes.getJMSDeliveryMode());
        }
    }

    /** A failover client drops what it takes for a repeat, by the ids that the broker makes up. */
    @Check
    void stompToAFailoverClient() throws Exception {
        ActiveMQConnection connection = open("failover:(tcp://" + address + ")");
        connection.start();
        MessageConsumer consumer = session(connection).createConsumer(queue());
        for (int from : new int[] {0, 100}) {
            try (Stomp stomp = new Stomp()) {
                for (String number : numbers(from, from + 100)) {
                    stomp.send("/queue/" + name, number);
                }
                expect(consumer, numbers(from, from + 100));
            }
        }
    }

    @Check
    void javaRepliesToStomp() throws Exception {
        Future<Void> replying = replyOnce();
        try (Stomp stomp = new Stomp()) {
            stomp.subscribe("/temp-queue/replies");
            stomp.send("/queue/" + name, "ping", "reply-to:/temp-queue/replies", "correlation-id:c");
            replying.get();
            Stomp.Frame reply = stomp.read("MESSAGE");
            equal(List.of("ping!", "c", "/temp-queue/replies"), List.of(reply.text(), reply.headers().get("correlation-id"), reply.headers().get("destination")));
        }
    }

    @Check(spillwayOnly = "ActiveMQ takes what follows a question mark for options")
    void aQuestionMarkInAName() throws Exception {
        Future<Void> replying = replyOnce();
        try (Stomp stomp = new Stomp()) {
            stomp.subscribe("/queue/" + name + "?a=b");
            stomp.send("/queue/" + name, "ping", "reply-to:/queue/" + name + "?a=b");
            replying.get();
            equal("ping!", stomp.read("MESSAGE").text());
        }
    }

    @Check
    void stompRepliesToJava() throws Exception {
        try (Stomp stomp = new Stomp()) {
            stomp.subscribe("/queue/" + name);
            Message request = text("ping");
            request.setJMSReplyTo(sender().createTemporaryQueue());
            send(queue(), request);
            Map<String, String> headers = stomp.read("MESSAGE").headers();
            stomp.send(headers.get("reply-to"), "ping!", "correlation-id:" + headers.get("message-id"));
            equal(request.getJMSMessageID(), expect(sender().createConsumer(request.getJMSReplyTo()), "ping!").getJMSCorrelationID());
        }
    }
}

import java.net.URL;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Enumeration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import javax.jms.BytesMessage;
import javax.jms.DeliveryMode;
import javax.jms.JMSException;
import javax.jms.MapMessage;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.MessageEOFException;
import javax.jms.MessageProducer;
import javax.jms.ObjectMessage;
import javax.jms.Session;
import javax.jms.StreamMessage;
import org.apache.activemq.ActiveMQSession;
import org.apache.activemq.BlobMessage;
import org.apache.activemq.command.ActiveMQMessage;
import org.apache.activemq.openwire.OpenWireFormat;

/** A message arrives as it was sent. */
final class Messages extends Case {
    static final String UNICODE = "你好吗? é \0 😀";
    static final Map<String, Object> TYPED = Map.of("yes", true, "i8", (byte) -8, "i16", (short) -16, "i32", 32, "i64", 64L,
            "f32", 1.5f, "f64", -2.25, "text", "你好 é", "empty", "");

    static Map<String, Object> properties(Message message) throws JMSException {
        Map<String, Object> all = new HashMap<>();
        Enumeration<?> names = message.getPropertyNames();
        for (Object name : Collections.list(names)) {
            all.put((String) name, message.getObjectProperty((String) name));
        }
        all.remove("JMSXDeliveryCount"); // which newer clients list by themselves
        return all;
    }

    static byte[] bytes(Message message) throws JMSException {
        BytesMessage in = (BytesMessage) message;
        byte[] body = new byte[(int) in.getBodyLength()];
        in.readBytes(body);
        return body;
    }

    static byte[] noise(int size) {
        byte[] body = new byte[size];
        new Random(size).nextBytes(body);
        return body;
    }

    /** Sends every kind of body with these connection options, to a consumer that has the defaults. */
    private void bodies(String... options) throws JMSException {
        Session session = session(connect(options));
        MessageProducer producer = session.createProducer(queue());
        MessageConsumer consumer = consumer(queue());

        for (String text : new String[] {"plain", "", null, UNICODE, UNICODE.repeat(10_000)}) {
            producer.send(session.createTextMessage(text));
            equal(text, body(receive(consumer)));
        }
        for (int size : new int[] {0, 1, 70_000}) {
            BytesMessage bytes = session.createBytesMessage();
            bytes.writeBytes(noise(size));
            producer.send(bytes);
            equal(noise(size), bytes(receive(consumer)));
        }

        Map<String, Object> values = new HashMap<>(TYPED);
        values.putAll(Map.of("char", '好', "bytes", noise(9), "long", "x".repeat(70_000), "nan", Double.NaN));
        values.put("null", null);
        MapMessage map = session.createMapMessage();
        StreamMessage stream = session.createStreamMessage();
        for (Map.Entry<String, Object> entry : values.entrySet()) {
            map.setObject(entry.getKey(), entry.getValue());
            stream.writeObject(entry.getValue());
        }
        stream.writeString(UNICODE);
        producer.send(map);
        producer.send(stream);
        MapMessage gotMap = (MapMessage) receive(consumer);
        StreamMessage gotStream = (StreamMessage) receive(consumer);
        for (Map.Entry<String, Object> entry : values.entrySet()) {
            check(gotMap.itemExists(entry.getKey()), "the map has " + entry.getKey());
            equal(entry.getValue(), gotMap.getObject(entry.getKey()));
            equal(entry.getValue(), gotStream.readObject());
        }
        equal(UNICODE, gotStream.readString());
        fails(MessageEOFException.class, gotStream::readObject);

        producer.send(session.createMapMessage());
        equal(false, ((MapMessage) receive(consumer)).getMapNames().hasMoreElements());
        producer.send(session.createStreamMessage());
        fails(MessageEOFException.class, ((StreamMessage) receive(consumer))::readObject);

        ArrayList<Object> object = new ArrayList<>(List.of(UNICODE, 7L));
        producer.send(session.createObjectMessage(object));
        equal(object, ((ObjectMessage) receive(consumer)).getObject());
        producer.send(session.createObjectMessage());
        equal(null, ((ObjectMessage) receive(consumer)).getObject());

        producer.send(session.createMessage());
        equal(ActiveMQMessage.class, receive(consumer).getClass());
    }

    @Check
    void everyBody() throws Exception {
        bodies();
    }

    @Check
    void everyBodyCompressed() throws Exception {
        bodies("jms.useCompression=true");
    }

    @Check
    void everyBodyLooseAndUncached() throws Exception {
        bodies("wireFormat.tightEncodingEnabled=false", "wireFormat.cacheEnabled=false");
    }

    @Check
    void everyWireVersion() throws Exception {
        for (int version = 9; version <= (CLIENT.startsWith("5.7.") ? 9 : 12); version++) {
            Session session = session(connect("wireFormat.version=" + version));
            MessageConsumer consumer = session.createConsumer(queue("$." + version), "JMSPriority = 4");
            send(queue("$." + version), "from the default");
            send(session, queue("$." + version), "from itself");
            expect(consumer, "from the default", "from itself");
        }
    }

    @Check
    void nestedMapsAndLists() throws Exception {
        Map<String, Object> nested = Map.of("list", List.of(1, 2L, Map.of("deep", true)));
        MapMessage map = sender().createMapMessage();
        map.setObject("nested", nested);
        map.setObjectProperty("nested", nested);
        send(queue(), map);
        MapMessage got = (MapMessage) receive(consumer(queue()));
        equal(nested, got.getObject("nested"));
        equal(nested, got.getObjectProperty("nested"));
    }

    @Check
    void big() throws Exception {
        BytesMessage message = sender().createBytesMessage();
        message.writeBytes(noise(3 << 20));
        send(queue(), message);
        send(queue(), message, DeliveryMode.NON_PERSISTENT, 4, 0);
        MessageConsumer consumer = consumer(queue());
        equal(noise(3 << 20), bytes(receive(consumer)));
        equal(noise(3 << 20), bytes(receive(consumer)));
    }

    @Check
    void aBlobIsItsURL() throws Exception {
        URL url = new URL("file:/nobody/reads/this");
        send(queue(), ((ActiveMQSession) sender()).createBlobMessage(url));
        equal(url.toString(), ((BlobMessage) receive(consumer(queue()))).getURL().toString());
    }

    @Check
    void typedProperties() throws Exception {
        Map<String, Object> want = new HashMap<>(TYPED);
        want.putAll(Map.of("min", Long.MIN_VALUE, "long", "x".repeat(20_000), "with.dot-and-dash", 1));
        want.put("null", null);
        Message message = text("");
        for (Map.Entry<String, Object> entry : want.entrySet()) {
            message.setObjectProperty(entry.getKey(), entry.getValue());
        }
        send(queue(), message);
        equal(want, properties(receive(consumer(queue()))));
    }

    /** Newer clients garble their own bytes, which is what ActiveMQ relays. Spillway writes what each client can read. */
    @Check
    void emojiInPropertiesAndMaps() throws Exception {
        MapMessage message = sender().createMapMessage();
        message.setString("value", UNICODE);
        message.setStringProperty("property", UNICODE);
        send(queue(), message);
        OpenWireFormat format = new OpenWireFormat();
        MapMessage want = (MapMessage) format.unmarshal(format.marshal(((ActiveMQMessage) message).copy()));
        MapMessage got = (MapMessage) receive(consumer(queue()));
        equal(differs(UNICODE, want.getString("value")), got.getString("value"));
        equal(differs(UNICODE, want.getStringProperty("property")), got.getStringProperty("property"));
    }

    @Check
    void headers() throws Exception {
        MessageConsumer consumer = consumer(queue());
        for (int mode : new int[] {DeliveryMode.PERSISTENT, DeliveryMode.NON_PERSISTENT}) {
            Message sent = text("", "JMSXGroupID", "group", "JMSXGroupSeq", 3);
            sent.setJMSCorrelationID("order 😀");
            sent.setJMSType("type 好");
            sent.setJMSReplyTo(topic("$.replies"));
            send(queue(), sent, mode, 7, 600_000);
            Message got = receive(consumer);
            equal(sent.getJMSMessageID(), got.getJMSMessageID());
            equal(sent.getJMSTimestamp(), got.getJMSTimestamp());
            equal(sent.getJMSExpiration(), got.getJMSExpiration());
            equal(mode, got.getJMSDeliveryMode());
            equal(7, got.getJMSPriority());
            equal("order 😀", got.getJMSCorrelationID());
            equal("type 好", got.getJMSType());
            equal(queue(), got.getJMSDestination());
            equal(topic("$.replies"), got.getJMSReplyTo());
            equal("group", got.getStringProperty("JMSXGroupID"));
            equal(3, got.getIntProperty("JMSXGroupSeq"));
            expectDelivery(1, got);
        }
    }

    @Check
    void absentHeaders() throws Exception {
        MessageProducer producer = sender().createProducer(queue());
        producer.setDisableMessageTimestamp(true);
        producer.send(text(""));
        Message got = receive(consumer(queue()));
        equal(new Object[] {null, null, null, 0L, 0L, Map.of()}, new Object[] {
            got.getJMSCorrelationID(), got.getJMSType(), got.getJMSReplyTo(), got.getJMSExpiration(), got.getJMSTimestamp(), properties(got)});
    }

    @Check
    void eachMessageOfAStreamKeepsItsIdAndTime() throws Exception {
        MessageConsumer consumer = consumer(queue("$.*"));
        Map<String, String> want = new HashMap<>();
        for (String number : numbers(0, 500)) {
            Message sent = text(number);
            send(queue("$." + number.hashCode() % 3), sent, DeliveryMode.NON_PERSISTENT, 4, 0);
            want.put(number, sent.getJMSMessageID() + " " + sent.getJMSTimestamp() + " " + sent.getJMSDestination());
        }
        while (!want.isEmpty()) {
            Message got = receive(consumer);
            equal(want.remove(body(got)), got.getJMSMessageID() + " " + got.getJMSTimestamp() + " " + got.getJMSDestination());
        }
    }

    @Check
    void forwarding() throws Exception {
        send(queue(), text(UNICODE, "n", 1));
        Session session = session(connect());
        Message forwarded = receive(session.createConsumer(queue()));
        session.createProducer(queue("$.next")).send(forwarded);
        Message got = expect(consumer(queue("$.next")), UNICODE);
        equal(forwarded.getJMSMessageID(), got.getJMSMessageID());
        equal(1, got.getObjectProperty("n"));
    }

    @Check
    void oneObjectSentTenTimes() throws Exception {
        Message message = text("same");
        for (int i = 0; i < 10; i++) {
            send(queue(), message);
        }
        expectLeft(queue(), Collections.nCopies(10, "same").toArray(String[]::new));
    }
}

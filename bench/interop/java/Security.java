import java.io.FileInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.security.GeneralSecurityException;
import java.security.KeyStore;
import java.security.cert.CertificateFactory;
import java.util.Arrays;
import javax.jms.BytesMessage;
import javax.jms.Connection;
import javax.jms.InvalidDestinationException;
import javax.jms.JMSException;
import javax.jms.JMSSecurityException;
import javax.jms.Message;
import javax.jms.Queue;
import javax.jms.Session;
import javax.net.ssl.SSLContext;
import javax.net.ssl.TrustManagerFactory;
import org.apache.activemq.ActiveMQConnectionFactory;

/** For a broker with TLS and the user shop, who may use only the queues allowed.*. The user service reads those, and stranger another. */
final class Security extends Case {
    static {
        try (InputStream pem = new FileInputStream(System.getProperty("ca"))) {
            KeyStore trusted = KeyStore.getInstance(KeyStore.getDefaultType());
            trusted.load(null, null);
            trusted.setCertificateEntry("ca", CertificateFactory.getInstance("X.509").generateCertificate(pem));
            TrustManagerFactory trust = TrustManagerFactory.getInstance(TrustManagerFactory.getDefaultAlgorithm());
            trust.init(trusted);
            SSLContext context = SSLContext.getInstance("TLS");
            context.init(null, trust.getTrustManagers(), null);
            SSLContext.setDefault(context);
        } catch (IOException | GeneralSecurityException e) {
            throw new IllegalStateException(e);
        }
    }

    private Connection login(String password) throws JMSException {
        return login("shop", password);
    }

    private Connection login(String user, String password) throws JMSException {
        Connection connection = new ActiveMQConnectionFactory("ssl://" + address).createConnection(user, password);
        connection.start();
        return connection;
    }

    private static void refused(String reason, Action action) throws Exception {
        try {
            action.run();
        } catch (JMSException e) {
            // 5.7 only wraps the broker's exception.
            boolean security = CLIENT.startsWith("5.7.") ? e.getCause() instanceof SecurityException : e instanceof JMSSecurityException;
            if (security && e.getMessage().contains(reason)) {
                return;
            }
            throw e;
        }
        throw new AssertionError("it was allowed");
    }

    private void roundTrip(Session session, int size) throws JMSException {
        Queue queue = queue("allowed.$");
        byte[] body = Messages.noise(size);
        BytesMessage message = session.createBytesMessage();
        message.writeBytes(body);
        session.createProducer(queue).send(message);
        byte[] received = new byte[size];
        ((BytesMessage) session.createConsumer(queue).receive(PATIENCE)).readBytes(received);
        if (!Arrays.equals(body, received)) {
            throw new AssertionError("the body has changed");
        }
    }

    @Check
    void sslCarriesABigMessage() throws Exception {
        Connection connection = login("secret");
        roundTrip(connection.createSession(false, Session.AUTO_ACKNOWLEDGE), 3 << 20);
        connection.close();
    }

    @Check
    void onlyAUserWhoMayGetTheRequestReplies() throws Exception {
        Connection[] users = {login("secret"), login("service", "secret"), login("stranger", "secret")};
        Session shop = session(users[0]), service = session(users[1]), stranger = session(users[2]);
        Queue requests = queue("allowed.$"), replies = shop.createTemporaryQueue();
        Message request = shop.createTextMessage("ask");
        request.setJMSReplyTo(replies);
        shop.createProducer(requests).send(request);
        try {
            stranger.createProducer(replies).send(stranger.createTextMessage("forged"));
            throw new AssertionError("it was allowed");
        } catch (InvalidDestinationException e) {
            // Its client has not been told of the queue.
        }
        service.createProducer(receive(service.createConsumer(requests)).getJMSReplyTo()).send(service.createTextMessage("answer"));
        expect(shop.createConsumer(replies), "answer");
        for (Connection connection : users) {
            connection.close();
        }
    }

    @Check
    void aWrongPasswordIsRefused() throws Exception {
        refused("password is wrong", () -> login("guess"));
    }

    @Check
    void aDeniedSendCostsOnlyItself() throws Exception {
        Connection connection = login("secret");
        Session session = connection.createSession(false, Session.AUTO_ACKNOWLEDGE);
        refused("may not send", () -> session.createProducer(queue()).send(session.createTextMessage("no")));
        refused("may not send", () -> session.createProducer(null).send(queue(), session.createTextMessage("no")));
        roundTrip(session, 10);
        connection.close();
    }
}

package example;

import jakarta.annotation.Resource;
import jakarta.ejb.ActivationConfigProperty;
import jakarta.ejb.EJBException;
import jakarta.ejb.MessageDriven;
import jakarta.ejb.TransactionAttribute;
import jakarta.ejb.TransactionAttributeType;
import jakarta.jms.Connection;
import jakarta.jms.ConnectionFactory;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageListener;
import jakarta.jms.Session;
import jakarta.jms.TextMessage;
import jakarta.jms.Topic;

/**
 * Takes each booking from the queue, and announces it on a topic. Outside XA the
 * adapter acknowledges a message once onMessage ends, even with an exception.
 */
@MessageDriven(activationConfig = {
    @ActivationConfigProperty(propertyName = "destinationType", propertyValue = "jakarta.jms.Queue"),
    @ActivationConfigProperty(propertyName = "destination", propertyValue = "bookings"),
})
@TransactionAttribute(TransactionAttributeType.NOT_SUPPORTED) // the container's transactions are XA
public class BookingListener implements MessageListener {
    @Resource(lookup = "java:/jms/ConnectionFactory")
    private ConnectionFactory factory;

    @Resource(lookup = "java:/jms/topic/sold")
    private Topic sold;

    @Override
    public void onMessage(Message booking) {
        try (Connection connection = factory.createConnection()) {
            Session session = connection.createSession(false, Session.AUTO_ACKNOWLEDGE);
            String seat = ((TextMessage) booking).getText();
            session.createProducer(sold).send(session.createTextMessage("sold " + seat));
        } catch (JMSException e) {
            throw new EJBException(e);
        }
    }
}

package example;

import jakarta.jms.ConnectionFactory;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.jms.annotation.EnableJms;
import org.springframework.jms.annotation.JmsListener;
import org.springframework.jms.config.DefaultJmsListenerContainerFactory;
import org.springframework.jms.core.JmsTemplate;
import org.springframework.jms.support.JmsHeaders;
import org.springframework.messaging.handler.annotation.Header;
import org.springframework.messaging.handler.annotation.SendTo;

/** JmsTemplate sends a bill. A transacted listener fails once, gets it again, and answers. */
@Configuration
@EnableJms
public class Spring {
    public static void main(String[] args) {
        String url = args.length > 0 ? args[0] : "tcp://127.0.0.1:61616";
        try (AnnotationConfigApplicationContext context = new AnnotationConfigApplicationContext()) {
            context.registerBean(ConnectionFactory.class, () -> new ActiveMQConnectionFactory(url));
            context.register(Spring.class);
            context.refresh();

            JmsTemplate jms = context.getBean(JmsTemplate.class);
            jms.convertAndSend("bills", "bill 1");
            System.out.println(jms.receiveAndConvert("receipts"));
        }
    }

    @JmsListener(destination = "bills")
    @SendTo("receipts")
    public String pay(String bill, @Header(JmsHeaders.REDELIVERED) boolean redelivered) {
        if (!redelivered) {
            throw new IllegalStateException("the bank is busy");
        }
        return "paid " + bill;
    }

    @Bean
    public JmsTemplate jmsTemplate(ConnectionFactory connections) {
        return new JmsTemplate(connections);
    }

    @Bean
    public DefaultJmsListenerContainerFactory jmsListenerContainerFactory(ConnectionFactory connections) {
        DefaultJmsListenerContainerFactory factory = new DefaultJmsListenerContainerFactory();
        factory.setConnectionFactory(connections);
        factory.setSessionTransacted(true); // or else Spring acknowledges before the listener runs
        factory.setErrorHandler(e -> System.out.println("rolled back: " + e.getCause().getMessage()));
        return factory;
    }
}

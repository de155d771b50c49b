package example;

import jakarta.annotation.Resource;
import jakarta.jms.Connection;
import jakarta.jms.ConnectionFactory;
import jakarta.jms.JMSException;
import jakarta.jms.Queue;
import jakarta.jms.Session;
import jakarta.servlet.ServletException;
import jakarta.servlet.annotation.WebServlet;
import jakarta.servlet.http.HttpServlet;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;

/** Queues a booking, and answers once the broker has it. */
@WebServlet("/book")
public class TicketServlet extends HttpServlet {
    @Resource(lookup = "java:/jms/ConnectionFactory")
    private ConnectionFactory factory;

    @Resource(lookup = "java:/jms/queue/bookings")
    private Queue bookings;

    @Override
    protected void doPost(HttpServletRequest request, HttpServletResponse response)
            throws IOException, ServletException {
        String seat = request.getParameter("seat");
        if (seat == null || !seat.matches("\\w{1,8}")) {
            response.sendError(HttpServletResponse.SC_BAD_REQUEST, "a seat is 1 to 8 letters or digits");
            return;
        }
        try (Connection connection = factory.createConnection()) {
            Session session = connection.createSession(false, Session.AUTO_ACKNOWLEDGE);
            session.createProducer(bookings).send(session.createTextMessage(seat));
        } catch (JMSException e) {
            throw new ServletException(e);
        }
        response.setStatus(HttpServletResponse.SC_ACCEPTED);
    }
}

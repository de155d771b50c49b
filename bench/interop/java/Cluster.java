import java.util.Arrays;
import javax.jms.MessageProducer;
import javax.jms.Session;
import org.apache.activemq.ActiveMQConnection;

/** A failover: client of three nodes. A restart returns as soon as their leader has been killed. */
final class Cluster extends Case {
    @Check
    void sendsResumeAfterTheLeadersDeath() throws Exception {
        String url = "failover:(tcp://" + OPENWIRE.replace(",", ",tcp://") + ")";
        for (boolean randomize : new boolean[] {true, false}) {
            ActiveMQConnection connection = open(randomize ? url : url + "?randomize=false");
            connection.start();
            Session session = session(connection);
            MessageProducer producer = session.createProducer(queue());
            long[] gaps = new long[FULL_SIZE ? 10 : 1];
            for (int i = 0; i < gaps.length; i++) {
                producer.send(session.createTextMessage(String.valueOf(2 * i)));
                Harness.ask("restart", "");
                long start = System.nanoTime();
                producer.send(session.createTextMessage(String.valueOf(2 * i + 1)));
                gaps[i] = (System.nanoTime() - start) / 1_000_000;
            }
            expectOnly(session.createConsumer(queue()), numbers(0, 2 * gaps.length));
            connection.close();
            Arrays.sort(gaps);
            Harness.tell("pass", "Cluster_randomize=" + randomize, "ms from kill -9 to a confirm: " + Arrays.toString(gaps));
        }
    }
}

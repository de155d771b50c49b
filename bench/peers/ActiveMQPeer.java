import java.io.File;
import java.util.List;
import org.apache.activemq.broker.BrokerService;
import org.apache.activemq.broker.region.policy.PolicyEntry;
import org.apache.activemq.broker.region.policy.PolicyMap;
import org.apache.activemq.store.kahadb.KahaDBPersistenceAdapter;

/** Runs ActiveMQ in the current directory. Its arguments: OpenWire's address, STOMP's, and whether it is synced. */
public final class ActiveMQPeer {
    private ActiveMQPeer() {}

    public static void main(String[] args) throws Exception {
        KahaDBPersistenceAdapter store = new KahaDBPersistenceAdapter();
        store.setDirectory(new File("data/kahadb"));
        // Otherwise a message that is consumed quickly is confirmed without ever being stored.
        store.setConcurrentStoreAndDispatchQueues(!Boolean.parseBoolean(args[2]));
        // A sync is quicker in a file that has been written before.
        store.setPreallocationStrategy("zeros");

        PolicyEntry queues = new PolicyEntry();
        queues.setQueue(">");
        queues.setPrioritizedMessages(true);
        // With a page smaller than the prefetch, a consumer that uses optimizeAcknowledge stalls at the end of a burst.
        queues.setMaxPageSize(2000);
        PolicyMap policies = new PolicyMap();
        policies.setPolicyEntries(List.of(queues));

        BrokerService broker = new BrokerService();
        broker.setUseJmx(false);
        broker.setDataDirectory("data");
        broker.setPersistenceAdapter(store);
        broker.setDestinationPolicy(policies);
        broker.setSchedulerSupport(true);
        broker.getSystemUsage().getMemoryUsage().setPercentOfJvmHeap(70);
        broker.addConnector("tcp://" + args[0]);
        broker.addConnector("stomp://" + args[1]);
        broker.start();
        broker.waitUntilStopped();
    }
}

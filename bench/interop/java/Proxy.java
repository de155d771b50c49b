import java.io.IOException;
import java.io.InputStream;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;

/** Stands between a client and the broker, to lose what passes. It takes new connections until the JVM ends. */
final class Proxy {
    private final ServerSocket listener = new ServerSocket(0, 50, InetAddress.getLoopbackAddress());
    private final List<Socket> clients = new CopyOnWriteArrayList<>();
    private final List<Socket> brokers = new CopyOnWriteArrayList<>();
    private final List<Socket> ignored = new CopyOnWriteArrayList<>();
    private final List<Socket> abandoned = new CopyOnWriteArrayList<>();

    Proxy() throws IOException {
        Case.inBackground(() -> {
            while (true) {
                join(listener.accept());
            }
        });
    }

    static Socket dial(String address) throws IOException {
        Socket socket = new Socket(InetAddress.getLoopbackAddress(), Integer.parseInt(address.split(":")[1]));
        socket.setTcpNoDelay(true);
        return socket;
    }

    String address() {
        return "127.0.0.1:" + listener.getLocalPort();
    }

    /** Drops all that the broker sends on the present connections. */
    void dropReplies() {
        ignored.addAll(brokers);
    }

    /** Drops all that clients send on the present connections. */
    void dropRequests() {
        ignored.addAll(clients);
    }

    /** Ends the present connections. */
    void cut() throws IOException {
        for (Socket client : clients) {
            client.close();
        }
    }

    /** Ends the present connections, and keeps that from the broker. */
    void cutClientSide() throws IOException {
        abandoned.addAll(brokers);
        dropReplies();
        cut();
    }

    private void join(Socket client) throws IOException {
        try {
            Socket broker = dial(Case.OPENWIRE);
            client.setTcpNoDelay(true);
            clients.add(client);
            brokers.add(broker);
            Case.inBackground(() -> copy(client, broker));
            Case.inBackground(() -> copy(broker, client));
        } catch (IOException brokerIsDown) {
            client.close();
        }
    }

    private void copy(Socket from, Socket to) throws IOException {
        try {
            InputStream in = from.getInputStream();
            byte[] buffer = new byte[8192];
            for (int n = in.read(buffer); n >= 0; n = in.read(buffer)) {
                if (!ignored.contains(from)) {
                    to.getOutputStream().write(buffer, 0, n);
                }
            }
        } finally {
            if (!abandoned.contains(to)) {
                to.close();
            }
        }
    }
}

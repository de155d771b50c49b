import java.io.BufferedInputStream;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.net.Socket;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.Map;

/** Just enough of a STOMP 1.2 client to exchange messages. It leaves escapes in headers as they are. */
final class Stomp implements AutoCloseable {
    record Frame(String command, Map<String, String> headers, byte[] body) {
        String text() {
            return new String(body, StandardCharsets.UTF_8);
        }
    }

    private final Socket socket = Proxy.dial(System.getProperty("stomp"));
    private final InputStream in = new BufferedInputStream(socket.getInputStream());

    Stomp() throws IOException {
        socket.setSoTimeout((int) Case.PATIENCE);
        write("CONNECT", new byte[0], "accept-version:1.2", "host:localhost");
        read("CONNECTED");
    }

    /** Subscribes to a destination that has no messages yet. */
    void subscribe(String destination) throws IOException {
        write("SUBSCRIBE", new byte[0], "id:" + destination, "destination:" + destination, "receipt:r");
        read("RECEIPT");
    }

    void send(String destination, byte[] body, String... headers) throws IOException {
        write("SEND\ndestination:" + destination, body, headers);
    }

    void send(String destination, String body, String... headers) throws IOException {
        send(destination, body.getBytes(StandardCharsets.UTF_8), headers);
    }

    Frame read(String command) throws IOException {
        String first = "";
        while (first.isEmpty()) {
            first = line();
        }
        Map<String, String> headers = new HashMap<>();
        for (String line = line(); !line.isEmpty(); line = line()) {
            String[] header = line.split(":", 2);
            headers.putIfAbsent(header[0], header[1]);
        }
        byte[] body = headers.containsKey("content-length") ? in.readNBytes(Integer.parseInt(headers.get("content-length"))) : null;
        byte[] rest = until(0);
        Case.check(first.equals(command), "a " + command + " comes, not " + first + " " + headers);
        return new Frame(first, headers, body == null ? rest : body);
    }

    @Override
    public void close() throws IOException {
        socket.close();
    }

    private void write(String start, byte[] body, String... headers) throws IOException {
        ByteArrayOutputStream frame = new ByteArrayOutputStream();
        frame.writeBytes((start + "\n").getBytes(StandardCharsets.UTF_8));
        for (String header : headers) {
            frame.writeBytes((header + "\n").getBytes(StandardCharsets.UTF_8));
        }
        frame.write('\n');
        frame.writeBytes(body);
        frame.write(0);
        frame.writeTo(socket.getOutputStream());
    }

    private String line() throws IOException {
        return new String(until('\n'), StandardCharsets.UTF_8);
    }

    private byte[] until(int end) throws IOException {
        ByteArrayOutputStream out = new ByteArrayOutputStream();
        for (int b = in.read(); b != end; b = in.read()) {
            Case.check(b >= 0, "the STOMP connection stays open");
            out.write(b);
        }
        return out.toByteArray();
    }
}

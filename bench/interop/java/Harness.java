import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicInteger;

/** The Go test that started this JVM. They exchange lines of tab-separated fields. */
final class Harness {
    private static final AtomicInteger lastId = new AtomicInteger();
    private static final Map<String, CompletableFuture<String>> waiting = new ConcurrentHashMap<>();

    private Harness() {}

    /** Takes answers until the test goes, and then ends the JVM. */
    static void listen() {
        Thread reader = new Thread(() -> {
            new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8)).lines().forEach(line -> {
                String[] fields = line.split("\t", 3);
                CompletableFuture<String> answer = waiting.remove(fields[0]);
                if (fields[1].equals("ok")) {
                    answer.complete(fields[2]);
                } else {
                    answer.completeExceptionally(new AssertionError(fields[2]));
                }
            });
            Runtime.getRuntime().halt(1);
        });
        reader.setDaemon(true);
        reader.start();
    }

    /** Has the test do something that only it can, and returns its answer. */
    static String ask(String request, String argument) {
        String id = Integer.toString(lastId.incrementAndGet());
        CompletableFuture<String> answer = new CompletableFuture<>();
        waiting.put(id, answer);
        tell("ask", id, request, argument);
        return answer.join();
    }

    /** The last field may have several lines. */
    static void tell(String... fields) {
        System.out.println(String.join("\t", fields).replace('\n', '\f'));
    }
}

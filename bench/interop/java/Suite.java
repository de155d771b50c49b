import java.io.PrintWriter;
import java.io.StringWriter;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.FutureTask;
import java.util.concurrent.Phaser;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.regex.Pattern;

/** Runs the cases of the classes that its arguments name, side by side, and reports each to the {@link Harness}. */
public final class Suite {
    private static final int SIDE_BY_SIDE = 12;

    /** The cases that restart the broker share one restart, which comes when all wait for it. */
    static final Phaser restart = new Phaser() {
        @Override
        protected boolean onAdvance(int phase, int parties) {
            if (phase == 0 && parties > 0) {
                Harness.ask("restart", "");
            }
            return false;
        }
    };

    private Suite() {}

    public static void main(String[] groups) throws Exception {
        Harness.listen();
        Pattern wanted = Pattern.compile(System.getProperty("cases"));
        List<Method> steady = new ArrayList<>();
        List<Method> restarting = new ArrayList<>();
        for (String group : groups) {
            for (Method method : Class.forName(group).getDeclaredMethods()) {
                Check check = method.getAnnotation(Check.class);
                if (check == null || !wanted.matcher(name(method)).find()) {
                    continue;
                }
                if (!Case.SPILLWAY && !check.spillwayOnly().isEmpty() && Arrays.stream(check.withClients()).anyMatch(Case.CLIENT::startsWith)) {
                    Harness.tell("skip", name(method), check.spillwayOnly());
                } else {
                    (check.restarts() ? restarting : steady).add(method);
                }
            }
        }
        runAll(steady, SIDE_BY_SIDE);
        restart.bulkRegister(restarting.size());
        runAll(restarting, restarting.size() + 1);
        Runtime.getRuntime().halt(0);
    }

    private static String name(Method method) {
        return method.getDeclaringClass().getName() + "_" + method.getName();
    }

    private static void runAll(List<Method> methods, int threads) throws InterruptedException {
        ExecutorService pool = Executors.newFixedThreadPool(threads);
        methods.forEach(method -> pool.execute(() -> report(method)));
        pool.shutdown();
        pool.awaitTermination(1, TimeUnit.HOURS);
    }

    private static void report(Method method) {
        long start = System.nanoTime();
        FutureTask<Throwable> task = new FutureTask<>(() -> run(method));
        Thread thread = new Thread(task, name(method));
        thread.start();
        Throwable failure;
        try {
            failure = task.get(Case.FULL_SIZE ? 240 : 40, TimeUnit.SECONDS);
        } catch (TimeoutException e) {
            failure = new AssertionError("it hangs here");
            failure.setStackTrace(thread.getStackTrace());
        } catch (ExecutionException | InterruptedException e) {
            failure = e;
        }
        if (method.getAnnotation(Check.class).restarts()) {
            restart.arriveAndDeregister();
        }
        if (failure == null) {
            Harness.tell("pass", name(method), (System.nanoTime() - start) / 1_000_000 + " ms");
            return;
        }
        StringWriter trace = new StringWriter();
        failure.printStackTrace(new PrintWriter(trace));
        Harness.tell("fail", name(method), trace.toString().replaceAll("\tat (java.base/|Suite\\.).*\n", ""));
    }

    /** Returns what went wrong, or null. */
    private static Throwable run(Method method) throws Exception {
        Case instance = method.getDeclaringClass().asSubclass(Case.class).getDeclaredConstructor().newInstance();
        instance.begin(name(method), method.getAnnotation(Check.class).restarts());
        try {
            method.invoke(instance);
        } catch (InvocationTargetException e) {
            instance.asyncErrors.forEach(e.getCause()::addSuppressed);
            return e.getCause();
        }
        return instance.end();
    }
}

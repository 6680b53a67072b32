import java.io.IOException;
import java.io.OutputStream;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLongArray;
import java.util.function.Consumer;

/** What both peers share: the rules of internal/corpus, and the metrics that the harness reads. */
final class Work {
    /** The folder of this run. */
    static final Path DIR = Path.of(System.getProperty("dir"));

    private static final List<Map.Entry<String, Counter>> COUNTERS = new CopyOnWriteArrayList<>();

    static {
        Executors.newSingleThreadScheduledExecutor().scheduleAtFixedRate(Work::publish, 0, 100, TimeUnit.MILLISECONDS);
    }

    private Work() {}

    static String[] lines(String path) {
        try {
            String text = Files.readString(Path.of(path)).replaceFirst("^\ufeff", "");
            return List.of(text.split("\r*\n")).stream().filter(line -> !line.trim().isEmpty()).toArray(String[]::new);
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    /** Splits a line on spaces and control characters. */
    static void words(String line, Consumer<String> out) {
        int start = 0;
        for (int i = 0; i < line.length(); i++) {
            if (line.charAt(i) <= ' ') {
                if (i > start) {
                    out.accept(line.substring(start, i));
                }
                start = i + 1;
            }
        }
        if (start < line.length()) {
            out.accept(line.substring(start));
        }
    }

    /** Belongs to one thread, and has a cache line to itself, so that adding costs a plain store. */
    static final class Counter {
        private static final int MIDDLE = 8;
        private final AtomicLongArray cells = new AtomicLongArray(2 * MIDDLE);

        Counter(String name) {
            COUNTERS.add(Map.entry(name, this));
        }

        void add(long n) {
            cells.setOpaque(MIDDLE, cells.getPlain(MIDDLE) + n);
        }
    }

    /** One counting task's metrics. Those that check the counts are kept only in a finite run. */
    static final class Tally {
        private final Counter words = new Counter("words");
        private final Counter distinct = new Counter("distinct");
        private final Counter squares = new Counter("squares");
        private final boolean finite;

        Tally(boolean finite) {
            this.finite = finite;
        }

        /** Notes that a word's count has risen to n. */
        void reached(long n) {
            if (finite) {
                distinct.add(n == 1 ? 1 : 0);
                squares.add(2 * n - 1);
            }
            words.add(1);
        }
    }

    private static void publish() {
        StringBuilder text = new StringBuilder();
        COUNTERS.forEach(c -> text.append(c.getKey()).append(' ').append(c.getValue().cells.get(Counter.MIDDLE)).append('\n'));
        long pid = ProcessHandle.current().pid();
        try {
            Files.move(Files.writeString(DIR.resolve(pid + ".new"), text), DIR.resolve(pid + ".metrics"), StandardCopyOption.ATOMIC_MOVE);
        } catch (IOException e) {
            fail(e);
        }
    }

    /** Ends this process and its children when the harness goes, or when a thread fails. */
    static void leash() {
        Thread.setDefaultUncaughtExceptionHandler((thread, e) -> fail(e));
        new Thread(() -> {
            try {
                System.in.transferTo(OutputStream.nullOutputStream());
                fail(new IOException("the harness has gone"));
            } catch (IOException e) {
                fail(e);
            }
        }).start();
    }

    static void fail(Throwable cause) {
        cause.printStackTrace();
        ProcessHandle.current().descendants().forEach(ProcessHandle::destroyForcibly);
        Runtime.getRuntime().halt(1);
    }
}

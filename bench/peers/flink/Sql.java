import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.ZoneOffset;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.table.api.EnvironmentSettings;
import org.apache.flink.table.api.TableEnvironment;

/** Runs the SQL script that each line of its input names, and prints "done" when the job has ended. So the JVM stays warm. */
public final class Sql {
    private static final Pattern SET = Pattern.compile("SET '(.+)' = '(.+)'");

    public static void main(String[] args) {
        try (BufferedReader paths = new BufferedReader(new InputStreamReader(System.in))) {
            for (String path; (path = paths.readLine()) != null; ) {
                run(Files.readString(Path.of(path)));
                System.out.println("done");
            }
        } catch (Throwable e) {
            for (Throwable cause = e; cause != null; cause = cause.getCause()) {
                System.err.printf("%.400s%n", cause);
            }
            Runtime.getRuntime().halt(1);
        }
        Runtime.getRuntime().halt(0);
    }

    private static void run(String script) throws Exception {
        Configuration config = Loopback.configuration();
        TableEnvironment tables = TableEnvironment.create(EnvironmentSettings.newInstance().inStreamingMode().withConfiguration(config).build());
        tables.getConfig().setLocalTimeZone(ZoneOffset.UTC);
        for (String statement : script.replaceAll("(?m)^--.*", "").strip().split(";\\s*(\n|$)")) {
            Matcher set = SET.matcher(statement.strip());
            if (set.matches()) {
                tables.getConfig().set(set.group(1), set.group(2));
            } else {
                tables.executeSql(statement).await();
            }
        }
    }
}

import java.util.Map;
import org.apache.flink.configuration.Configuration;

/** The settings of every Flink job here. */
final class Loopback {
    private Loopback() {}

    /** Binds and advertises only 127.0.0.1, reuses objects, and never restarts a job. */
    static Configuration configuration() {
        Configuration config = Configuration.fromMap(Map.of("pipeline.object-reuse", "true", "restart-strategy.type", "none", "rest.bind-port", "0"));
        for (String key : "jobmanager.rpc.address jobmanager.bind-host taskmanager.host taskmanager.bind-host rest.address rest.bind-address".split(" ")) {
            config.setString(key, "127.0.0.1");
        }
        return config;
    }
}

import java.io.IOException;
import java.io.PrintWriter;
import java.nio.file.Files;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.ArrayDeque;
import java.util.HashMap;
import java.util.Map;
import org.apache.storm.Config;
import org.apache.storm.StormSubmitter;
import org.apache.storm.daemon.nimbus.Nimbus;
import org.apache.storm.daemon.supervisor.Supervisor;
import org.apache.storm.spout.SpoutOutputCollector;
import org.apache.storm.task.TopologyContext;
import org.apache.storm.topology.BasicOutputCollector;
import org.apache.storm.topology.OutputFieldsDeclarer;
import org.apache.storm.topology.TopologyBuilder;
import org.apache.storm.topology.base.BaseBasicBolt;
import org.apache.storm.topology.base.BaseRichSpout;
import org.apache.storm.tuple.Fields;
import org.apache.storm.tuple.Tuple;
import org.apache.storm.tuple.Values;
import org.apache.storm.utils.NimbusClient;
import org.apache.storm.utils.Utils;
import org.apache.storm.zookeeper.Zookeeper;

/**
 * bench/wordcount on Storm, set by system properties. This JVM holds ZooKeeper, Nimbus and a supervisor, which
 * starts real worker JVMs that talk over Storm's Netty transport.
 */
public final class WordCount {
    public static void main(String[] args) throws Exception {
        Work.leash();
        Map<String, Object> cluster = Utils.readStormConfig();
        Zookeeper.mkInprocessZookeeper(Work.DIR.resolve("zookeeper").toString(), (Integer) cluster.get(Config.STORM_ZOOKEEPER_PORT));
        daemon(() -> Nimbus.main(args));
        awaitNimbus(cluster);
        daemon(() -> Supervisor.main(args));

        String text = System.getProperty("text");
        long passes = Long.getLong("passes", 0);
        TopologyBuilder b = new TopologyBuilder();
        b.setSpout("lines", new Lines(text, passes, Integer.getInteger("rate", 0)), Integer.getInteger("spouts"));
        b.setBolt("split", new Split(), Integer.getInteger("splits")).shuffleGrouping("lines");
        b.setBolt("count", new Count(passes > 0), Integer.getInteger("counts")).fieldsGrouping("split", new Fields("word"));
        Config config = new Config();
        config.setNumWorkers(Integer.getInteger("workers"));
        config.put(Config.TOPOLOGY_PRODUCER_BATCH_SIZE, Integer.getInteger("batch"));
        config.put(Config.TOPOLOGY_TRANSFER_BATCH_SIZE, Integer.getInteger("batch"));
        if (Integer.getInteger("pending") > 0) {
            config.setMaxSpoutPending(Integer.getInteger("pending"));
        }
        config.put(Config.TOPOLOGY_WORKER_CHILDOPTS, "-Ddir=" + Work.DIR + " -Djdk.net.hosts.file=" + System.getProperty("jdk.net.hosts.file"));
        StormSubmitter.submitTopology("wordcount", config, b.createTopology());
    }

    private interface Daemon {
        void run() throws Exception;
    }

    private static void daemon(Daemon daemon) {
        new Thread(() -> {
            try {
                daemon.run();
            } catch (Exception e) {
                Work.fail(e);
            }
        }).start();
    }

    private static void awaitNimbus(Map<String, Object> cluster) throws InterruptedException {
        for (int tries = 0; ; tries++) {
            try (NimbusClient client = NimbusClient.Builder.withConf(cluster).build()) {
                return;
            } catch (RuntimeException e) {
                if (tries == 300) {
                    throw e;
                }
                Thread.sleep(200);
            }
        }
    }

    /** A tuple's id is its place in the repeated text. With a rate, it logs latencies as bench/wordcount does. */
    static final class Lines extends BaseRichSpout {
        private final String text;
        private final long passes;
        private final int rate;
        private final ArrayDeque<Long> failed = new ArrayDeque<>();
        private transient String[] lines;
        private transient SpoutOutputCollector out;
        private transient Work.Counter acked, replayed, ended;
        private transient PrintWriter latencies;
        private long next, step, end, open, start, flushed;

        Lines(String text, long passes, int rate) {
            this.text = text;
            this.passes = passes;
            this.rate = rate;
        }

        @Override
        public void open(Map<String, Object> config, TopologyContext context, SpoutOutputCollector out) {
            this.out = out;
            lines = Work.lines(text);
            next = context.getThisTaskIndex();
            step = context.getComponentTasks("lines").size();
            end = passes > 0 ? passes * lines.length : Long.MAX_VALUE;
            acked = new Work.Counter("lines");
            replayed = new Work.Counter("replayed");
            ended = new Work.Counter("ended");
            try {
                latencies = new PrintWriter(Files.newBufferedWriter(Work.DIR.resolve(next + ".latencies")));
            } catch (IOException e) {
                Work.fail(e);
            }
        }

        private static long micros() {
            return ChronoUnit.MICROS.between(Instant.EPOCH, Instant.now());
        }

        private long due(long id) {
            return start + id * 1_000_000 / rate;
        }

        @Override
        public void nextTuple() {
            if (start == 0) {
                start = micros();
            }
            if (!failed.isEmpty()) {
                emit(failed.remove());
            } else if (next < end && (rate == 0 || due(next) <= micros())) {
                emit(next);
                next += step;
                open++;
            }
        }

        private void emit(long id) {
            out.emit(new Values(lines[(int) (id % lines.length)]), id);
        }

        @Override
        public void ack(Object id) {
            acked.add(1);
            if (--open == 0 && next >= end) {
                ended.add(1);
            }
            if (rate > 0) {
                long now = micros();
                latencies.print(due((Long) id) + " " + now + "\n");
                if (now - flushed > 100_000) {
                    latencies.flush();
                    flushed = now;
                }
            }
        }

        @Override
        public void fail(Object id) {
            replayed.add(1);
            failed.add((Long) id);
        }

        @Override
        public void declareOutputFields(OutputFieldsDeclarer declarer) {
            declarer.declare(new Fields("line"));
        }
    }

    static final class Split extends BaseBasicBolt {
        @Override
        public void execute(Tuple in, BasicOutputCollector out) {
            Work.words(in.getString(0), word -> out.emit(new Values(word)));
        }

        @Override
        public void declareOutputFields(OutputFieldsDeclarer declarer) {
            declarer.declare(new Fields("word"));
        }
    }

    static final class Count extends BaseBasicBolt {
        private final HashMap<String, long[]> counts = new HashMap<>();
        private final boolean finite;
        private transient Work.Tally tally;

        Count(boolean finite) {
            this.finite = finite;
        }

        @Override
        public void prepare(Map<String, Object> config, TopologyContext context) {
            tally = new Work.Tally(finite);
        }

        @Override
        public void execute(Tuple in, BasicOutputCollector out) {
            long[] n = counts.get(in.getString(0));
            if (n == null) {
                counts.put(in.getString(0), n = new long[1]);
            }
            tally.reached(++n[0]);
        }

        @Override
        public void declareOutputFields(OutputFieldsDeclarer declarer) {}
    }
}

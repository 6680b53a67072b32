import java.util.HashMap;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.FlatMapFunction;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichFlatMapFunction;
import org.apache.flink.api.common.functions.RichMapFunction;
import org.apache.flink.api.common.state.CheckpointListener;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.connector.source.lib.NumberSequenceSource;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.sink.v2.DiscardingSink;
import org.apache.flink.types.LongValue;
import org.apache.flink.util.Collector;

/**
 * bench/wordcount on Flink, set by system properties. The task managers share one JVM, which spares Flink memory and
 * compiling, and talk over TCP. Where lines and split have as many tasks Flink chains them, and so skips a shuffle.
 */
public final class WordCount {
    private static final long PASSES = Long.getLong("passes", 0);

    public static void main(String[] args) throws Exception {
        Work.leash();
        int managers = Integer.getInteger("workers");
        int spouts = Integer.getInteger("spouts");
        int counts = Integer.getInteger("counts");
        boolean state = Boolean.getBoolean("state");
        Configuration config = Loopback.configuration();
        config.setString("minicluster.number-of-taskmanagers", "" + managers);
        config.setString("taskmanager.numberOfTaskSlots", "" + counts / managers);
        if (state) {
            config.setString("execution.checkpointing.interval", "1s");
            config.setString("execution.checkpointing.dir", Work.DIR.resolve("checkpoints").toUri().toString());
        }
        long last = PASSES > 0 ? PASSES * Work.lines(System.getProperty("text")).length - 1 : Long.MAX_VALUE / 2;
        StreamExecutionEnvironment env = StreamExecutionEnvironment.createLocalEnvironment(counts, config);
        env.fromSource(new NumberSequenceSource(0, last), WatermarkStrategy.noWatermarks(), "numbers").setParallelism(spouts)
                .map(new Lines()).setParallelism(spouts)
                .flatMap(new Split()).setParallelism(Integer.getInteger("splits"))
                .keyBy(word -> word, Types.STRING)
                .flatMap(state ? new KeyedCount() : new Count())
                .sinkTo(new DiscardingSink<>());
        env.execute("wordcount");
        new Work.Counter("ended").add(spouts);
    }

    static final class Lines extends RichMapFunction<Long, String> {
        private transient String[] lines;

        @Override
        public void open(OpenContext context) {
            lines = Work.lines(System.getProperty("text"));
        }

        @Override
        public String map(Long n) {
            return lines[(int) (n % lines.length)];
        }
    }

    static final class Split implements FlatMapFunction<String, String> {
        @Override
        public void flatMap(String line, Collector<String> out) {
            Work.words(line, out::collect);
        }
    }

    static final class Count extends RichFlatMapFunction<String, String> {
        private final HashMap<String, long[]> counts = new HashMap<>();
        private transient Work.Tally tally;

        @Override
        public void open(OpenContext context) {
            tally = new Work.Tally(PASSES > 0);
        }

        @Override
        public void flatMap(String word, Collector<String> out) {
            long[] n = counts.get(word);
            if (n == null) {
                counts.put(word, n = new long[1]);
            }
            tally.reached(++n[0]);
        }
    }

    /** Changes its state in place, which the heap backend allows, and so looks a word up only once. */
    static final class KeyedCount extends RichFlatMapFunction<String, String> implements CheckpointListener {
        private transient ValueState<LongValue> count;
        private transient Work.Tally tally;
        private transient Work.Counter checkpoints;

        @Override
        public void open(OpenContext context) {
            count = getRuntimeContext().getState(new ValueStateDescriptor<>("count", LongValue.class));
            tally = new Work.Tally(PASSES > 0);
            checkpoints = new Work.Counter("checkpoints");
        }

        @Override
        public void flatMap(String word, Collector<String> out) throws Exception {
            LongValue n = count.value();
            if (n == null) {
                count.update(n = new LongValue());
            }
            n.setValue(n.getValue() + 1);
            tally.reached(n.getValue());
        }

        @Override
        public void notifyCheckpointComplete(long id) {
            checkpoints.add(getRuntimeContext().getTaskInfo().getIndexOfThisSubtask() == 0 ? 1 : 0);
        }
    }
}

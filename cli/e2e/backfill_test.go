package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/galestream/gale/api/types"
	"github.com/twmb/franz-go/pkg/kgo"
)

// A backfill has three splits, each with a line for every second of the same minutes. Their shops take turns.
const backfillSplits, backfillMinutes, backfillShops = 3, 100, 4

func backfillLines() (lines []string) {
	for i := range 60 * backfillMinutes {
		at := time.Date(2025, 3, 1, 0, 0, i, 0, time.UTC)
		lines = append(lines, fmt.Sprintf("%s shop%d", at.Format(time.RFC3339), i%backfillShops))
	}
	return lines
}

// relayChild passes each line on, in the manner that its argument names.
const relayChild = `
import sys, gale

class Relay(gale.Bolt):
    def process(self, tup):
        if sys.argv[1] == "anchored":
            return self.emit(tup[0])
        tup.hold()
        if sys.argv[1] == "acks-first":
            self.ack(tup)
        self.emit(tup[0], anchors=[])
        if sys.argv[1] == "unanchored":
            self.ack(tup)

Relay().run()
`

func writeBackfill(sh shell) {
	sh.write("python/relay.py", relayChild)
	for split := range backfillSplits {
		sh.write(fmt.Sprintf("in/%d.log", split), strings.Join(backfillLines(), "\n")+"\n")
	}
}

// backfillSpec has a spout that emits a field, and the settings of a bolt that passes it on as line.
func backfillSpec(spout, relay, out string) string {
	return fmt.Sprintf(`
name: backfill
workers: 2
resources: python
spouts: [{id: in, %s}]
bolts:
  - {id: relay, %s, parallelism: 2, inputs: [{from: in}]}
  - id: parse
    type: extract
    with: {field: line, pattern: '(?P<ts>\S+) (?P<shop>\S+)'}
    event_time: {field: ts}
    parallelism: 2
    inputs: [{from: relay}]
  - {id: minutes, type: window, with: {size: 1m, time: ts}, parallelism: 2, inputs: [{from: parse, grouping: fields, fields: [shop]}]}
  - {id: out, type: file, with: {dir: %s}, inputs: [{from: minutes}]}
`, spout, relay, out)
}

func pythonRelay(manner string) string {
	return fmt.Sprintf("type: shell, with: {command: [python3, relay.py, %s], fields: [line]}", manner)
}

// fullMinutes counts the results in a folder, each of which must have all its lines.
func fullMinutes(t *testing.T, dir string) int {
	t.Helper()
	results := records[struct {
		Shop, Start string
		Count       int
	}](t, dir)
	for _, r := range results {
		if r.Count != backfillSplits*60/backfillShops {
			t.Fatalf("lines are missing from %+v", r)
		}
	}
	return len(results)
}

func wantWholeBackfill(t *testing.T, dir string) {
	t.Helper()
	if n := fullMinutes(t, dir); n != backfillMinutes*backfillShops {
		t.Fatalf("there are %d results", n)
	}
}

func TestABackfillOfFilesWhoseTimeIsParsedInABoltHasNoLateRecord(t *testing.T) {
	t.Parallel()
	for name, relay := range map[string]string{
		"a filter":                     `type: filter, with: {where: 'line != ""'}`,
		"a child":                      pythonRelay("anchored"),
		"a child that gives no anchor": pythonRelay("unanchored"),
		"a child that acks first":      pythonRelay("acks-first"),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sh := newShell(t)
			writeBackfill(sh)
			// The rate lets watermarks come between the records, however fast the machine is.
			sh.ok("run", sh.write("job.yaml", backfillSpec(`type: file, with: {path: "in/*.log", rate: 20000}`, relay, "out")))
			wantWholeBackfill(t, sh.path("out"))
		})
	}
}

func TestASlowBackfillMayDropALongStretchOfAFile(t *testing.T) {
	t.Parallel()
	for _, follow := range []bool{false, true} {
		t.Run(fmt.Sprint("follow=", follow), func(t *testing.T) {
			t.Parallel()
			sh := newShell(t)
			// The first file ends long after the second, so time would leap if that one counted as idle.
			sh.write("in/0.log", strings.Repeat("2025-03-01T01:00:00Z first\n", 3))
			sh.write("in/1.log", strings.Repeat("noise\n", 1000)+"2025-03-01T00:00:00Z second\n")
			spec := backfillSpec(fmt.Sprintf(`type: file, with: {path: "in/*.log", rate: 500, follow: %v}`, follow),
				`type: filter, with: {where: 'line != "noise"'}`, "out")
			spec = strings.NewReplacer("{field: ts}", "{field: ts, idle: 20ms}", "resources: python", "").Replace(spec)
			sh.start("run", sh.write("job.yaml", spec))
			eventually(t, "the second file's window", func() bool {
				return slices.Contains(records[struct{ Shop string }](t, sh.path("out")), struct{ Shop string }{"second"})
			})
		})
	}
}

func TestABackfillThroughAChildAndAGoBoltHasNoLateRecordOnACluster(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	writeBackfill(c.shell)
	check(t, build("./testdata/backfill", c.path("backfill")))
	c.ok("submit", c.path("backfill"), "--name", c.newJob().name, "--wait", "--", c.path(""))
	wantWholeBackfill(t, c.path("out"))
}

func TestABackfillOfKafkaPartitionsWhoseTimeIsParsedInABoltHasNoLateRecord(t *testing.T) {
	broker := startKafka(t)
	c := startCluster(t, 1)
	c.write("python/relay.py", relayChild)
	check(t, broker.CreateTopic(t.Context(), "in", backfillSplits))
	var all []*kgo.Record
	for partition := range int32(backfillSplits) {
		for _, line := range backfillLines() {
			all = append(all, &kgo.Record{Topic: "in", Partition: partition, Value: []byte(line)})
		}
	}
	check(t, kafkaClient(t, broker, kgo.RecordPartitioner(kgo.ManualPartitioner())).ProduceSync(t.Context(), all...).FirstErr())
	spout := func(stop bool) string {
		return fmt.Sprintf("type: kafka, with: {brokers: [%q], topic: in, stop_at_end: %v}", broker.Addr, stop)
	}

	c.submit(backfillSpec(spout(true), "type: map, with: {fields: [{name: line, expr: value}]}", "ended")).awaitStatus(types.Finished)
	wantWholeBackfill(t, c.path("ended"))

	// With no end, every window closes but the last.
	live := c.submit(backfillSpec(spout(false), pythonRelay("anchored"), "live"))
	eventually(t, "the windows", func() bool { return fullMinutes(t, c.path("live")) == (backfillMinutes-1)*backfillShops })
	live.await("a partition's name", func(s types.Topology) bool {
		for _, component := range s.Components {
			if at := component.EventTime; component.ID == "parse" && at != nil {
				return strings.HasPrefix(at.Behind, "in/") && strings.HasSuffix(at.Behind, " of in")
			}
		}
		return false
	})
}

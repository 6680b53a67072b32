package e2e

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/galestream/gale/api/types"
	"github.com/twmb/franz-go/pkg/kgo"
)

// resumeThroughKills kills a job twice on its way to writing the numbers below count, and once more after that.
func (j job) resumeThroughKills(count int) {
	j.t.Helper()
	for _, least := range []int{1, count / 2, count} {
		j.awaitFiledNumbers(least)
		j.ok("kill", j.name)
		j.awaitStatus(types.Killed)
		j.awaitNoProcess()
		if least < count {
			j.ok("resume", j.name)
		}
	}
	dir := j.path("numbers")
	wantNumbers(j.t, dir, count)
	journals, err := filepath.Glob(dir + "/.gale/2*")
	check(j.t, err)
	if written := len(records[object](j.t, dir)); written != count || len(journals) > 0 {
		j.t.Errorf("there are %d records, not %d, and the journals %q", written, count, journals)
	}
}

func TestFilesCarryOnExactlyAfterAKillAndAResume(t *testing.T) {
	t.Parallel()
	for _, guarantee := range []string{"exactly-once", "at-least-once"} {
		t.Run(guarantee, func(t *testing.T) {
			t.Parallel()
			c := sharedCluster(t)
			c.write("in/fixed.jsonl", fileLines("{\"n\":%d}\n", 0, 300))
			c.write("in/followed.jsonl", fileLines("{\"n\":%d}\n", 300, 600))
			c.submit(fmt.Sprintf(`
workers: 2
config: {guarantee: %s, checkpoint_interval: 100ms}
spouts:
  - {id: fixed, type: file, parallelism: 2, with: {path: in/fixed.jsonl, format: jsonl, fields: [n], rate: 100}}
  - {id: followed, type: file, with: {path: in/followed.jsonl, format: jsonl, fields: [n], rate: 100, follow: true}}
bolts: [{id: out, type: file, parallelism: 2, with: {dir: numbers}, inputs: [{from: fixed}, {from: followed}]}]
`, guarantee)).resumeThroughKills(600)
		})
	}
}

func TestKafkaCarriesOnExactlyAfterAKillAndAResume(t *testing.T) {
	broker := startKafka(t)
	check(t, broker.CreateTopic(t.Context(), "in", 3))
	client := kafkaClient(t, broker, kgo.DefaultProduceTopic("in"))
	produce := func(from, to int) {
		var records []*kgo.Record
		for n := from; n < to; n++ {
			records = append(records, kgo.KeyStringRecord(fmt.Sprint(n), fmt.Sprintf(`{"n":%d}`, n)))
		}
		check(t, client.ProduceSync(t.Context(), records...).FirstErr())
	}
	produce(0, 50)
	j := sharedCluster(t).submit(fmt.Sprintf(`
config: {guarantee: exactly-once, checkpoint_interval: 100ms}
spouts: [{id: in, type: kafka, parallelism: 2, with: {brokers: ["%s"], topic: in, group: g, format: json, fields: [n]}}]
bolts: [{id: out, type: file, with: {dir: numbers}, inputs: [{from: in}]}]
`, broker.Addr))
	j.awaitFiledNumbers(50)
	j.ok("kill", j.name)
	j.awaitStatus(types.Killed)
	produce(50, 100)
	j.ok("resume", j.name)
	j.resumeThroughKills(100)
}

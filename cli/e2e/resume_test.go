package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/galestream/gale/api/types"
)

// tallied counts numbers by their last digit. With a limit, it fails at that number.
func tallied(count, limit int) string {
	return fmt.Sprintf(`
workers: 2
config: {checkpoint_interval: 50ms, on_failure: halt}
spouts: [{id: in, type: sequence, with: {count: %d, rate: 1000}}]
bolts:
  - {id: digit, type: map, with: {fields: [{name: word, expr: 'string(n %% 10 + 0 * (1 %% (n - %d)))'}]}, inputs: [{from: in}]}
  - {id: count, type: count, parallelism: 2, inputs: [{from: digit, grouping: fields, fields: [word]}]}
  - {id: totals, type: file, with: {dir: totals}, inputs: [{from: count}]}
  - {id: out, type: file, with: {dir: numbers}, inputs: [{from: in}]}
`, count, limit)
}

func TestAKilledOrFailedTopologyResumesExactly(t *testing.T) {
	t.Parallel()
	const count, badNumber = 4000, 3000
	c := sharedCluster(t)
	j := c.submit(tallied(count, badNumber))
	wantText(t, c.fails(1, "resume", j.name), "only a killed or failed")
	j.await("a checkpoint", func(s types.Topology) bool { return s.Components[0].Acked > 0 })
	c.ok("kill", j.name)
	fixed := c.write("fixed.yaml", tallied(count, -1))
	wantText(t, c.fails(1, "submit", fixed, "--name", j.name), "gale resume "+j.name, "--fresh")
	wantText(t, c.fails(1, "update", j.name, fixed), "gale resume "+j.name)

	wantText(t, c.fails(1, "resume", j.name, "--wait"), "on_failure is halt")
	wantText(t, c.ok("status", j.name), "gale resume "+j.name)
	wantText(t, c.fails(1, "submit", fixed, "--name", j.name), "is failed, and keeps its state")
	wantText(t, c.ok("resume", j.name, fixed, "--wait"), "resumed "+j.name, "finished: 4,000 emitted, 4,000 acked")
	wantNumbers(t, c.path("numbers"), count)
	if lines := len(records[struct{}](t, c.path("numbers"))); lines != count {
		t.Errorf("%d numbers were written", lines)
	}
	totals := highestTotals(t, c.path("totals"))
	for digit := range 10 {
		if got := totals[fmt.Sprint(digit)]; got != count/10 {
			t.Errorf("%d was counted %d times", digit, got)
		}
	}
	wantText(t, c.ok("events", j.name), j.name+" was resumed")
}

func TestATopologyWithAckersResumesFromItsPositions(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	j := c.submit(strings.Replace(endless(2), "rate: 50", "rate: 500, count: 1500", 1))
	j.await("acks", func(s types.Topology) bool { return s.Components[0].Acked > 0 })
	c.ok("kill", j.name)
	c.ok("resume", j.name, "--wait")
	wantNumbers(t, c.path("numbers"), 1500)
	if lines := len(records[struct{}](t, c.path("numbers"))); lines != 1500 {
		t.Errorf("%d numbers were written", lines)
	}
}

func TestRecordsThatAWebhookHasNotDeliveredOutlastUpdatesAndKills(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	server, j := startWebServer(c.shell), c.newJob()
	server.stop()
	spec := func(bolt string) string {
		return c.write(bolt+".yaml", fmt.Sprintf(`
config: {guarantee: exactly-once, checkpoint_interval: 50ms}
spouts: [{id: in, type: http, with: {name: %s, fields: [n]}}]
bolts: [{id: %s, type: webhook, with: {%s}, inputs: [{from: in}]}]
`, j.name, bolt, server.settings()))
	}
	api := c.api(c.Nodes[0])
	c.ok("submit", spec("hook"), "--name", j.name)
	j.awaitStatus(types.Active)
	api.ingestAll(j.name, 0, 500)

	wantText(t, c.fails(1, "update", j.name, spec("renamed"), "-w", "0"), "old version", "hook has yet to deliver 500", "--drop-state hook")
	wantText(t, c.ok("kill", j.name, "-w", "0"), "kept for `gale resume "+j.name, "500 not delivered by hook")
	wantText(t, c.fails(1, "submit", spec("hook"), "--name", j.name), "500 undelivered records")
	wantText(t, c.fails(1, "resume", j.name, spec("renamed")), "hook has yet to deliver 500")
	server.start()
	c.ok("resume", j.name)
	eventually(t, "the records to be delivered", func() bool { return server.distinct() == 500 })
	wantLines(t, c.ok("update", j.name, spec("renamed")), "updated "+j.name)

	server.stop()
	api.ingestAll(j.name, 500, 520)
	wantText(t, c.ok("update", j.name, spec("hook"), "-w", "0", "--drop-state", "renamed"), "made 20 dead letters")
	letters, seen := ask[types.DeadLetters](c.shell, "dead-letters", j.name), map[string]bool{}
	for _, l := range letters.Letters {
		seen[fmt.Sprint(l.Bolt, l.Values["n"])] = true
	}
	if letters.Total != 20 || len(seen) != 20 || !seen["renamed519"] {
		t.Fatalf("got %+v", letters)
	}

	api.ingestAll(j.name, 520, 521)
	c.ok("kill", j.name, "-w", "0")
	c.ok("submit", spec("hook"), "--name", j.name, "--fresh")
}

func TestARestoreDoesNotSilentlyLoseWhatAKilledTopologyAccepted(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1)
	server, j := startWebServer(c.shell), c.newJob()
	server.stop()
	c.ok("submit", "--name", j.name, c.write("job.yaml", fmt.Sprintf(`
config: {guarantee: exactly-once, checkpoint_interval: 50ms}
spouts: [{id: in, type: http, with: {name: %s, fields: [n]}}]
bolts: [{id: hook, type: webhook, with: {%s}, inputs: [{from: in}]}]
`, j.name, server.settings())))
	j.awaitStatus(types.Active)
	file := c.path("backup.tar")
	c.ok("backup", file)
	c.api(c.Nodes[0]).ingestAll(j.name, 0, 20)
	c.ok("kill", j.name, "-w", "0")
	wantText(t, c.fails(1, "restore", file), j.name+" (20 undelivered records)", "gale resume", "--fresh")
	wantText(t, c.ok("restore", file, "--fresh"), "restored 1 topology", "replaced that of the killed topology "+j.name)
}

func TestWaitingForATopologyThatMakesDeadLettersExitsWith3(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	j := c.newJob()
	spec := func(input string) string {
		return c.write("job.yaml", fmt.Sprintf(`
spouts: [{id: in, type: file, with: {path: %s, format: jsonl, fields: [n]}}]
bolts: [{id: out, type: log, inputs: [{from: in}]}]
`, c.write("in.jsonl", input)))
	}
	wantText(t, c.fails(3, "submit", spec("{\"n\": 1}\nnonsense\n"), "--name", j.name, "--wait"), "made 1 dead letter")
	// The letter that it inherits is not of its making.
	c.ok("submit", spec("{\"n\": 1}\n"), "--name", j.name, "--wait")
}

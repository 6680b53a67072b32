package e2e

import (
	"path/filepath"
	"testing"
)

func TestAShortRoundOfChaosPasses(t *testing.T) {
	t.Parallel()
	run := newShell(t).start("chaos", "--faults", "leader,worker,node,freeze,partition", "--count", "5", "--seed", "7", "--rate", "500")
	// Each fault has its own time limit.
	for range 5 {
		poll(run.ended)
	}
	wantLines(t, run.exits(0).stdout(), "seed 7, .*", "FAULT COUNT .*", `freeze \(\w+\) 1 .*`, "leader 1 .*", `node \(\w+\) 1 .*`, `partition \(\w+\) 1 .*`, "worker 1 .*",
		"5 faults, [0-9,]+ records: 0 lost, [0-9,]+ duplicated", "PASS: .* [1-9][0-9]+ API calls is linearizable")
}

func TestChaosPassesWithACutLinkAndTheOperatorsCommands(t *testing.T) {
	t.Parallel()
	for guarantee, cut := range map[string]string{"at-least-once": "leader-link", "exactly-once": "link"} {
		t.Run(guarantee, func(t *testing.T) {
			t.Parallel()
			run := newShell(t).start("chaos", "--guarantee", guarantee, "--faults", cut+",resume,update,replay", "--count", "4", "--seed", "3", "--rate", "500")
			for range 4 {
				poll(run.ended)
			}
			wantLines(t, run.exits(0).stdout(), cut+` \([\w-]+\) 1 .*`, `replay( \(crash\))? 1 .*`, `resume \([\w ]+\) 1 .*`, `update \([\w ]+\) 1 .*`,
				"4 faults, [0-9,]+ records: 0 lost, [0-9,]+ duplicated", "PASS: .*")
		})
	}
}

func TestChaosCatchesATopologyThatDropsRecords(t *testing.T) {
	t.Parallel()
	run := newShell(t).start("chaos", "--faults", "worker", "--seed", "42", "--rate", "500", "--drop-every", "50", "--patience", "10s").exits(1)
	wantLines(t, run.stdout(), ".* records: [1-9][0-9,]* lost, .*", "broken: .* record 49 has not reached the sink", "FAIL")
	dir := run.prints(`the logs are in (\S+), and the seed was 42`)[1]
	wantText(t, contents(filepath.Join(dir, "timeline.txt")), "seed 42", "FAIL")
	wantText(t, contents(filepath.Join(dir, "node-1.log")), "started a worker")
}

func TestChaosRefusesAnUnknownFault(t *testing.T) {
	t.Parallel()
	wantText(t, newShell(t).fails(2, "chaos", "--faults", "leader,flood"), `"flood"`, "partition")
	wantText(t, newShell(t).fails(2, "chaos", "--faults", "restoring"), "needs --guarantee exactly-once")
}

func TestAShortRoundOfExactlyOnceChaosPasses(t *testing.T) {
	t.Parallel()
	run := newShell(t).start("chaos", "--guarantee", "exactly-once", "--faults", "rebalance,aligning,prepared,publishing,restoring", "--count", "5", "--seed", "1", "--rate", "500")
	for range 5 {
		poll(run.ended)
	}
	wantLines(t, run.exits(0).stdout(), "aligning 1 .*", "prepared 1 .*", "publishing 1 .*", "rebalance 1 .*", "restoring 1 .*",
		"5 faults, [0-9,]+ records: 0 lost, 0 duplicated", "[0-9,]+ totals checked, after .* [1-9][0-9]* rollbacks? and [1-9][0-9,]* retried tuples", "PASS: every total is exact, .*")
}

func TestChaosCatchesATopologyThatCountsTwice(t *testing.T) {
	t.Parallel()
	run := newShell(t).start("chaos", "--guarantee", "exactly-once", "--faults", "worker", "--count", "1", "--rate", "500", "--repeat-every", "50").exits(1)
	wantLines(t, run.stdout(), ".* records: 0 lost, [1-9][0-9,]* duplicated", "broken: the sink shows [0-9]+ records again", "broken: [0-9]+ of the totals are wrong: .*", "FAIL")
}

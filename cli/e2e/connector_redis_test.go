package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/internal/servers/redis"
)

func TestRedisLosesNothingThroughAKilledWorkerARestartAndARebalance(t *testing.T) {
	t.Parallel()
	server, c := redis.ForTest(t), sharedCluster(t)
	db, ctx := server.Client, t.Context()
	jobs := map[string]job{}
	for _, guarantee := range []string{"at-least-once", "exactly-once"} {
		jobs[guarantee] = c.submit(fmt.Sprintf(`
workers: 2
config: {guarantee: %s}
spouts: [{id: in, type: redis, parallelism: 2, with: {url: {file: %q}, stream: in, group: %[1]s, format: json, fields: [n], reclaim_after: 1s}}]
bolts:
  - {id: hashes, type: redis, parallelism: 2, with: {url: {file: %[2]q}, hash: "%[1]s:{n}"}, inputs: [{from: in, grouping: fields, fields: [n]}]}
  - {id: copy, type: redis, with: {url: {file: %[2]q}, stream: %[1]s}, inputs: [{from: in}]}
`, guarantee, c.write("url", server.URL())))
	}
	added := 0
	// add returns while the topologies are at work on the entries.
	add := func() {
		t.Helper()
		const script = `for n = ARGV[1], ARGV[2] - 1 do redis.call('xadd', 'in', '*', 'data', '{"n":' .. n .. '}') end return 0`
		check(t, db.Eval(ctx, script, nil, added, added+1500).Err())
		added += 1500
	}
	awaitDelivery := func() {
		t.Helper()
		eventually(t, "both groups to have some of the last entries", func() bool {
			groups := db.XInfoGroups(ctx, "in").Val()
			return len(groups) == 2 && min(groups[0].EntriesRead, groups[1].EntriesRead) > int64(added-1500)
		})
	}
	var victims []int
	for _, j := range jobs {
		victims = append(victims, j.workerWith(j.awaitStatus(types.Active), "copy").PID)
	}
	// Nothing can complete while these are stopped, so they die with entries pending.
	for _, pid := range victims {
		c.signalWorker(pid, syscall.SIGSTOP)
	}
	add()
	awaitDelivery()
	for _, pid := range victims {
		c.signalWorker(pid, syscall.SIGKILL)
	}
	add()
	awaitDelivery()
	server.Stop()
	for _, j := range jobs {
		j.await("the outage to show", func(s types.Topology) bool { return strings.Contains(fmt.Sprint(s), "cannot read the stream") })
	}
	check(t, server.Start())
	add()
	check(t, db.Do(ctx, "xadd", "in", "*", "data", "not JSON").Err())
	for _, j := range jobs {
		j.awaitStatus(types.Active)
		c.ok("rebalance", j.name, "-e", "in=1", "-t", "in=1", "-w", "0")
	}
	add()

	for name, j := range jobs {
		j.await("every entry to be acked", func(s types.Topology) bool {
			for _, g := range db.XInfoGroups(ctx, "in").Val() {
				if g.Name == name {
					return g.Lag == 0 && g.Pending == 0 && s.DeadLetters > 0
				}
			}
			return false
		})
		copied := map[any]bool{}
		for _, entry := range db.XRange(ctx, name, "-", "+").Val() {
			copied[entry.Values["n"]] = true
		}
		if hashes := len(db.Keys(ctx, name+":*").Val()); hashes != added || len(copied) != added {
			t.Errorf("%s wrote %d hashes and copied %d entries, of %d", name, hashes, len(copied), added)
		}
		for _, letter := range ask[types.DeadLetters](c.shell, "dead-letters", j.name).Letters {
			wantText(t, fmt.Sprint(letter), "not JSON", "of the stream in")
		}
	}
}

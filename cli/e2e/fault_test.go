package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/cli/loopback"
)

func TestWorkersNeverNoticeDeadDaemons(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	l := c.underLoad()
	leader := c.pick(true)
	leader.Kill()
	l.wantWrite(c.other(leader))
	c.awaitView(c.other(leader), "gossip's verdict", func(view types.Cluster) bool {
		return slices.ContainsFunc(view.Nodes, func(n types.Node) bool { return !n.Alive })
	})
	l.wantFlow()
	l.wantWorkers(3, "")

	for _, n := range c.Nodes {
		n.Kill()
	}
	l.wantFlow()
	c.startAll()
	l.wantFlow()
	if spout := l.wantWorkers(3, "").Components[0]; spout.Failed > 0 {
		t.Errorf("records were replayed: %+v", spout)
	}
	for _, n := range c.Nodes {
		wantText(t, contents(n.Log()), "adopted a worker")
	}
}

func TestAKilledOrFrozenWorkerIsReplacedAlone(t *testing.T) {
	t.Parallel()
	l := startCluster(t, 3).underLoad()
	for i, sig := range []syscall.Signal{syscall.SIGKILL, syscall.SIGSTOP} {
		// Once positions are stored, the new spout need not start from 0.
		l.wantFlow()
		l.wantFlow()
		victim := l.before.Workers[i]
		l.signalWorker(victim.PID, sig)
		l.awaitSuccessor(victim.PID)
		l.wantFlow()
		l.before = l.wantWorkers(3, victim.Node)
	}
	if l.before.Component("numbers").TimedOut > 0 {
		t.Errorf("got %+v", l.before)
	}
	if early := slices.DeleteFunc(records[struct{ N int }](t, l.path("load")), func(r struct{ N int }) bool { return r.N >= 64 }); len(early) != 64 {
		t.Errorf("the first 64 numbers were written %d times", len(early))
	}
	wantText(t, l.ok("status", l.name), "stopped answering")
}

func TestTheExecutorsOfADeadNodeMove(t *testing.T) {
	t.Parallel()
	for slots, workers := range map[int]int{1: 2, 2: 3} {
		t.Run(fmt.Sprint(slots, " slots"), func(t *testing.T) {
			t.Parallel()
			c := startCluster(t, 3, "--slots", fmt.Sprint(slots))
			l := c.underLoad()
			dead := c.pick(slots == 1)
			c.signalNodeAndWorkers(dead, syscall.SIGKILL)
			l.wantFlow()
			if status := l.wantWorkers(workers, dead.Name); strings.Contains(status.Reason, "2 of 3 workers") != (workers == 2) {
				t.Errorf("the reason is %q", status.Reason)
			}
		})
	}
}

func TestTheMajorityGoesOnWithoutAFrozenNode(t *testing.T) {
	eachSide(t, func(t *testing.T, leader bool) {
		c := startCluster(t, 3)
		l := c.underLoad()
		frozen := c.pick(leader)
		c.signalNodeAndWorkers(frozen, syscall.SIGSTOP)
		l.wantWrite(c.other(frozen))
		l.wantFlow()
		c.signalNodeAndWorkers(frozen, syscall.SIGCONT)
		c.ready()
		l.wantWorkers(3, frozen.Name)
		l.wantFlow()
	})
}

func TestTheMinorityOfAPartitionCommitsNothing(t *testing.T) {
	eachSide(t, func(t *testing.T, leader bool) {
		c := newClusterWith(t, func(s sandbox) loopback.Config {
			config := configIn(s, 3, nil)
			config.Breakable = true
			return config
		}).startAll()
		l := c.underLoad()
		alone := c.pick(leader)
		check(t, c.Partition(alone))
		l.wantWrite(c.other(alone))
		l.wantFlow()
		c.awaitView(alone, "it to have no leader", func(view types.Cluster) bool { return view.Leader == "" })
		wantText(t, c.api(alone).refused(http.StatusServiceUnavailable, "DELETE /api/v1/topologies/"+l.name, ""), "no quorum")
		if reply := c.api(alone).call(http.StatusOK, "GET /api/v1/topologies/"+l.name, ""); reply["stale"] != true {
			t.Errorf("the minority's reply is not marked stale: %v", reply)
		}
		check(t, c.Partition())
		c.ready()
		l.wantWrite(alone)
		l.wantWorkers(3, alone.Name)
		l.wantFlow()
	})
}

package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/galestream/gale/api/client"
	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/topology"
)

// killLeaderDuring reports whether the leader accepted a change before it died, so long into the call.
func (l *load) killLeaderDuring(delay time.Duration, change func(*client.Client) error) (accepted bool) {
	l.t.Helper()
	leader := l.pick(true)
	time.AfterFunc(delay, leader.Kill)
	err := change(leader.Client)
	if err != nil && !client.Unavailable(err) {
		l.t.Fatal(err)
	}
	<-leader.Exited()
	// A write of the new leader's settles whether the old one's last entry stands.
	l.wantWrite(l.other(leader))
	return err == nil
}

func TestAChangeIsWholeOrNothingWhenTheLeaderDies(t *testing.T) {
	t.Parallel()
	ctx, wait := context.Background(), 1500*time.Millisecond
	for _, delay := range []time.Duration{0, 2 * time.Millisecond, 30 * time.Millisecond, time.Second} {
		t.Run(fmt.Sprint(delay), func(t *testing.T) {
			t.Parallel()
			c := startCluster(t, 3)
			l := c.underLoad()
			// Its pending trees never finish, so only a leader can end the wait of a rebalance or a kill.
			hoarder := c.submitFaulty("hoard")
			holding := func(t types.Topology) bool { return t.Status == types.Active && t.Component("sink").Held > 0 }
			hoarder.await("held tuples", holding)

			fresh := c.newJob()
			accepted := l.killLeaderDuring(delay, func(api *client.Client) error {
				_, err := api.Submit(ctx, fmt.Appendf(nil, "{name: %s, workers: 2, spouts: [{id: n, type: sequence, with: {count: 100}}]}", fresh.name))
				return err
			})
			if _, err := l.Client.Status(ctx, fresh.name); accepted || err == nil {
				if acked := fresh.awaitStatus(types.Finished).Components[0].Acked; acked < 100 {
					t.Errorf("%d of 100 were acked", acked)
				}
			}
			c.startAll()

			accepted = l.killLeaderDuring(delay, func(api *client.Client) error {
				_, err := api.Rebalance(ctx, hoarder.name, types.Rebalance{Workers: new(2), Executors: map[string]int{"sink": 4}, Wait: new(topology.Duration(wait))})
				return err
			})
			status := hoarder.await("held tuples", holding)
			if shape := fmt.Sprint(len(status.Workers), status.Component("sink").Tasks); shape != "2 4" && (accepted || shape != "1 1") {
				t.Errorf("accepted is %v, and the workers and tasks are %s", accepted, shape)
			}
			c.startAll()

			accepted = l.killLeaderDuring(delay, func(api *client.Client) error {
				_, err := api.Kill(ctx, hoarder.name, &wait)
				return err
			})
			status = hoarder.await("any status", func(types.Topology) bool { return true })
			if accepted || status.Ended() {
				hoarder.awaitStatus(types.Killed)
				eventually(t, "its workers to exit", func() bool { return len(c.processesOf(status.ID)) == 0 })
			} else {
				hoarder.await("held tuples", holding)
			}
			l.wantFlow()
			l.wantWorkers(3, "")
		})
	}
}

func TestAProgramSurvivesTheDiskOfTheLeaderThatTookIt(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	l := c.underLoad()
	leader := c.pick(true)
	through := c
	through.shell = c.with("GALE_ADDR=" + leader.Addr())
	j := through.submitFaulty("sound")
	c.signalNodeAndWorkers(leader, syscall.SIGKILL)
	// A worker that was being started may claim its folder only now.
	eventually(t, "its workers to die", func() bool {
		c.signalNodeAndWorkers(leader, syscall.SIGKILL)
		return len(leader.Workers()) == 0 && os.RemoveAll(leader.Dir) == nil
	})
	j.awaitProgress()
	if view := c.startAll().ready(); len(view.Nodes) != 3 {
		t.Fatalf("the nodes are %+v", view.Nodes)
	}
	eventually(t, "the program to be repaired", func() bool { return len(blobsOf(t, leader.Dir)) == 1 })
	// With the old identity still counted, the loss of one more node would cost the quorum.
	c.other(leader).Kill()
	l.wantWrite(leader)
	l.wantFlow()
}

func blobsOf(t *testing.T, dataDir string) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(dataDir, "blobs", "*", "[0-9a-f]*"))
	check(t, err)
	return paths
}

package voters

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func node(id, name, peer int) Node {
	return Node{ID: fmt.Sprint("id", id), Name: fmt.Sprint("n", name), Peer: fmt.Sprint("p", peer)}
}

// apply does what Raft would. A node that is added catches up at once.
func apply(c *Cluster, step Step) {
	at := slices.IndexFunc(c.Servers, func(s Server) bool { return s.ID == step.Node.ID })
	switch step.Action {
	case Add:
		c.Servers = append(c.Servers, Server{Node: step.Node, Healthy: true})
	case Update:
		c.Servers[at].Node = step.Node
	case Promote, Demote:
		c.Servers[at].Voter = step.Action == Promote
	case HandOver:
		c.Leader = step.Node.ID
	case Remove:
		c.Servers = slices.Delete(c.Servers, at, at+1)
	}
}

// drawCluster returns a cluster with a quorum. Its newcomers may share a name
// or an address with anyone.
func drawCluster(t *rapid.T) Cluster {
	leader := node(0, 0, 0)
	c := Cluster{Leader: leader.ID, Servers: []Server{{Node: leader, Voter: true, Healthy: true}}, Live: []Node{leader}}
	for i := range rapid.IntRange(0, 7).Draw(t, "followers") {
		server := Server{Node: node(i+1, i+1, i+1)}
		switch rapid.SampledFrom([]string{"well", "well", "behind", "moved", "dead"}).Draw(t, "state") {
		case "well":
			server.Healthy = true
			c.Live = append(c.Live, server.Node)
		case "behind":
			c.Live = append(c.Live, server.Node)
		case "moved":
			server.Healthy = true
			c.Live = append(c.Live, node(i+1, i+1, 100+i))
		default:
			server.DeadFor = time.Duration(rapid.IntRange(0, 4).Draw(t, "dead for")) * ReplaceAfter / 2
		}
		voters, healthy := c.votes()
		server.Voter = rapid.Bool().Draw(t, "voter") && (server.Healthy || majority(healthy, voters+1))
		c.Servers = append(c.Servers, server)
	}
	for i := range rapid.IntRange(0, 3).Draw(t, "newcomers") {
		c.Live = append(c.Live, node(50+i, rapid.IntRange(0, 12).Draw(t, "name"), rapid.IntRange(0, 12).Draw(t, "peer")))
	}
	return c
}

func TestPlanIsSafeAndSettles(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := drawCluster(t)
		for steps := 0; ; steps++ {
			step, ok := Next(c)
			if !ok {
				break
			}
			before, _ := c.server(step.Node.ID)
			if steps > 40 || (step.Action == Promote && !before.Healthy) || (step.Action == Remove && c.live(before.ID)) {
				t.Fatalf("step %d is %v", steps, step)
			}
			apply(&c, step)
			voters, healthy := c.votes()
			if leader, _ := c.server(c.Leader); !leader.Voter || !majority(healthy, voters) {
				t.Fatalf("%v lost the quorum: %+v", step, c)
			}
		}
		checkSettled(t, c)
	})
}

func TestExpulsionKeepsTheQuorumAndFinishesIfItCan(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := drawCluster(t)
		c.Expelled = map[string]bool{}
		for _, s := range c.Servers {
			c.Expelled[s.ID] = rapid.IntRange(0, 2).Draw(t, "expelled") == 0
		}
		possible := c.CanExpel()
		for steps := 0; ; steps++ {
			step, ok := Next(c)
			if !ok {
				break
			}
			if steps > 60 || c.Expelled[step.Node.ID] && step.Action != Remove && step.Action != Demote {
				t.Fatalf("step %d is %v", steps, step)
			}
			apply(&c, step)
			voters, healthy := c.votes()
			if leader, _ := c.server(c.Leader); !leader.Voter || !leader.Healthy || !majority(healthy, voters) {
				t.Fatalf("%v lost the quorum: %+v", step, c)
			}
		}
		if possible && len(c.staying().Servers) < len(c.Servers) {
			t.Fatalf("an expelled node is still a server: %+v", c)
		}
	})
}

func checkSettled(t *rapid.T, c Cluster) {
	holders := map[string]Server{}
	spare, longDead := false, false
	for _, s := range c.Servers {
		if _, taken := holders[s.Name]; taken {
			t.Fatalf("two servers are named %s", s.Name)
		}
		holders[s.Name] = s
		spare = spare || (s.Healthy && !s.Voter)
		longDead = longDead || (s.Voter && s.DeadFor >= ReplaceAfter)
	}
	for _, n := range c.Live {
		if holder := holders[n.Name]; !c.live(holder.ID) || (holder.ID == n.ID && holder.Node != n) {
			t.Fatalf("%v is not recorded as it is: %+v", n, c)
		}
	}
	voters, _ := c.votes()
	if target := Target(len(c.Servers)); voters > target || (spare && (voters < target || longDead)) {
		t.Fatalf("the votes are not where they belong: %+v", c)
	}
}

func TestDeadVoterIsReplacedOnlyAfterAWhile(t *testing.T) {
	c := Cluster{Leader: "id0"}
	for i := range 3 {
		c.Servers = append(c.Servers, Server{Node: node(i, i, i), Voter: i < 2, Healthy: true})
		c.Live = append(c.Live, node(i, i, i))
	}
	c.Servers = append(c.Servers, Server{Node: node(3, 3, 3), Voter: true, DeadFor: ReplaceAfter - 1})
	if step, ok := Next(c); ok {
		t.Fatalf("too early: %v", step)
	}
	c.Servers[3].DeadFor++
	for _, want := range []Step{{Promote, node(2, 2, 2)}, {Demote, node(3, 3, 3)}} {
		if got, _ := Next(c); got != want {
			t.Fatalf("got %v, want %v", got, want)
		}
		apply(&c, want)
	}
}

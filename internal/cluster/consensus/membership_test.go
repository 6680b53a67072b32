package consensus

import (
	"slices"
	"strings"
	"testing"

	"github.com/galestream/gale/internal/auth"
	"github.com/galestream/gale/internal/cluster/consensus/voters"
	"github.com/galestream/gale/internal/network"
)

func TestNodesStartInAnyOrder(t *testing.T) {
	t.Parallel()
	nodes := newNodes(t, 3)
	nodes[2].start().waitsFor("3 nodes to found a cluster: 1 so far")
	nodes[0].start().waitsFor("2 so far")
	nodes[1].start()
	settle(t, 3, nodes...)
	for i, m := range nodes[0].Members() {
		if n := nodes[i]; m.Name != n.settings.Name || m.API != n.api() || m.Slots != 5 || !m.Alive {
			t.Errorf("member %d is %+v", i, m)
		}
	}
}

func TestJoinersArePromotedToThreeVotersThenFive(t *testing.T) {
	t.Parallel()
	first := newNode(t, "a")
	early := newNode(t, "b", first.api()).start()
	early.waitsFor("to reach a cluster through " + first.api())
	nodes := []*node{first.start(), early}
	first.write("old")
	for _, name := range []string{"c", "d", "e"} {
		nodes = append(nodes, newNode(t, name, early.api()).start())
		settle(t, voters.Target(len(nodes)), nodes...)
	}
	nodes[4].has("old")
}

func TestSpareReplacesADeadVoter(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 3)
	spare := newNode(t, "spare", nodes[0].api()).start()
	settle(t, 3, append(nodes, spare)...)
	nodes[0].crash()
	eventually(t, "the vote moves", func() bool {
		dead, _ := find(spare.Members(), nodes[0].self.ID)
		return spare.Self().Voter && dead.Joined && !dead.Voter && !dead.Alive
	})
	nodes[1].crash()
	spare.write("survived")
}

func TestWipedNodeNeverFoundsAndReturnsAsANewMember(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 3)
	nodes[0].write("kept")
	for _, n := range nodes {
		n.stop()
	}
	wiped, oldID := nodes[0], nodes[0].self.ID
	wiped.wipe()
	wiped.settings.Expect = 1
	wiped.start().waitsFor("most of the nodes in --join")
	startAll(nodes[1:]...)
	settle(t, 3, nodes...)
	wiped.has("kept")
	if wiped.self.ID == oldID {
		t.Error("the wiped node kept its id")
	}
}

func TestWipedNodeThatListsOnlyItselfIsCalledBack(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 3)
	nodes[0].crash()
	nodes[0].wipe()
	nodes[0].settings.Join, nodes[0].settings.Expect = []string{nodes[0].api()}, 1
	nodes[0].start()
	settle(t, 3, nodes...)
}

func TestWipedNodeReclaimsItsNameAtANewAddress(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 3)
	nodes[0].crash()
	nodes[0].wipe()
	nodes[0].move()
	nodes[0].start()
	settle(t, 3, nodes...)
}

func TestEveryNodeReturnsAtANewAddress(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 3)
	nodes[0].write("kept")
	for _, n := range nodes {
		n.stop()
		n.move()
		n.settings.Join = []string{nodes[0].api()}
	}
	startAll(nodes...)
	nodes[2].has("kept")
	eventually(t, "the configuration has the new addresses", func() bool {
		return !slices.ContainsFunc(servers(nodes[1].raft), func(s voters.Server) bool {
			return !slices.ContainsFunc(nodes, func(n *node) bool { return network.PeerAddr(n.api()) == s.Peer })
		})
	})
}

func TestLaterNodeWithATakenNameFails(t *testing.T) {
	t.Parallel()
	member := newNode(t, "twin").start()
	unfounded := newNodes(t, 2)[0]
	unfounded.settings.Name = "twin"
	for _, first := range []*node{member, unfounded.start()} {
		second := newNode(t, "twin", first.api()).start()
		select {
		case err := <-second.Failed():
			if !strings.Contains(err.Error(), first.api()+` is already named "twin"`) {
				t.Error(err)
			}
		case err := <-first.Failed():
			t.Errorf("the first node failed: %v", err)
		case <-patient(t).Done():
			t.Error("neither node failed")
		}
		if second.identity.Cluster() != "" {
			t.Error("the second node was let in")
		}
	}
}

func TestWrongSecretIsNamed(t *testing.T) {
	t.Parallel()
	member := newNode(t, "member").start()
	stranger := newNode(t, "stranger", member.api())
	stranger.settings.Keys = must(auth.NewKeys(auth.NewSecret()))
	stranger.start().waitsFor(member.api() + " has another GALE_SECRET")
	settle(t, 1, member)
}

func TestNodeOfAnotherClusterStaysOut(t *testing.T) {
	t.Parallel()
	member := newNode(t, "member").start()
	others := startCluster(t, 2)
	others[0].stop()
	others[1].stop()
	others[0].settings.Join = []string{member.api()}
	others[0].start().waitsFor(member.api() + " is in another cluster")
	others[0].waitsFor("1 of 2 voters are up")
	settle(t, 1, member)
}

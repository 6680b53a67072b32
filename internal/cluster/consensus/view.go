package consensus

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/galestream/gale/internal/cluster/consensus/voters"
	"github.com/galestream/gale/internal/cluster/gossip"
	"github.com/galestream/gale/internal/cluster/wait"
	"github.com/galestream/gale/internal/network"
	"github.com/galestream/gale/internal/watch"
)

// refreshInterval catches the changes that Raft does not announce, such as a
// configuration that arrives in a snapshot.
const refreshInterval = 3 * time.Second

// Member is a node of the cluster, or one that is about to join it.
type Member struct {
	ID, Name string
	// API and Peer are IP:PORT.
	API, Peer string
	// PID, Slots and Format are zero for a node not seen alive since this one started.
	PID, Slots, Format int
	// Alive is according to gossip. Joined means that it is in the Raft configuration.
	Alive, Joined, Voter bool
}

func (m Member) node() voters.Node { return voters.Node{ID: m.ID, Name: m.Name, Peer: m.Peer} }

// leaderTerm is a stretch of time with one leader in one term, or with no leader.
type leaderTerm struct {
	leader string
	term   uint64
	ctx    context.Context // Ends with the leaderTerm.
	end    context.CancelFunc
}

// advance ends t and begins the next leaderTerm in its place.
func (t *leaderTerm) advance(ctx context.Context, leader string, term uint64) {
	if t.end != nil {
		t.end()
	}
	*t = leaderTerm{leader: leader, term: term}
	t.ctx, t.end = context.WithCancel(ctx)
}

// view is the cluster as this node last saw it. Readers get what the watch
// goroutine stored, so nothing that they can see changes without a signal.
type view struct {
	stale   watch.Bell
	changed watch.Signal

	mu         sync.Mutex
	members    []Member // Replaced, never modified.
	leaderTerm leaderTerm
	// lastLeader is the latest leaderTerm that had a leader. It goes on while there is none, and ends only with another
	// leader or term.
	lastLeader leaderTerm
	waiting    string
	// Parts of waiting that other goroutines find out.
	founding, seedTrouble string
}

func (v *view) current() ([]Member, leaderTerm) {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.members, v.leaderTerm
}

// currentLeader returns the node that leads, if one does, and lastLeader.
func (v *view) currentLeader() (leader Member, lastLeader leaderTerm, led bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	leader, led = find(v.members, v.leaderTerm.leader)
	return leader, v.lastLeader, led
}

// noteLeader takes the leader's id, or "", and reports whether that begins a new leaderTerm. The caller holds mu.
func (v *view) noteLeader(ctx context.Context, leader string, term uint64) bool {
	led := leader != ""
	if led && (v.lastLeader.leader != leader || v.lastLeader.term != term) {
		v.lastLeader.advance(ctx, leader, term)
	}
	newTerm := v.leaderTerm.ctx == nil || v.leaderTerm.leader != leader || led && v.leaderTerm.term != term
	if newTerm {
		v.leaderTerm.advance(ctx, leader, term)
	}
	return newTerm
}

// setWaiting sets founding or seedTrouble.
func (v *view) setWaiting(part *string, text string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if *part != text {
		*part = text
		v.stale.Ring()
	}
}

// member returns the zero value for an id that no member has.
func (v *view) member(id string) Member {
	members, _ := v.current()
	m, _ := find(members, id)
	return m
}

func find(members []Member, id string) (Member, bool) {
	for _, m := range members {
		if m.ID == id {
			return m, true
		}
	}
	return Member{}, false
}

// Self returns this node.
func (g *Group) Self() Member { return g.view.member(g.self.ID) }

// FormatOf returns the highest command format that a member says it knows, or 0.
func (g *Group) FormatOf(id string) int { return g.view.member(id).Format }

// Members returns the nodes in the Raft configuration and the live ones that
// are not in it yet, sorted by name. Only among the Joined are names unique.
func (g *Group) Members() []Member {
	members, _ := g.view.current()
	return slices.Clone(members)
}

// Leader returns the node that this one believes to lead.
func (g *Group) Leader() (Member, bool) {
	members, leaderTerm := g.view.current()
	return find(members, leaderTerm.leader)
}

// Cluster returns the cluster's id, or "" until this node has one.
func (g *Group) Cluster() string { return g.identity.Cluster() }

// Term returns the latest Raft term that this node has seen.
func (g *Group) Term() uint64 { return g.raft.CurrentTerm() }

// Waiting says in plain words what keeps this node from working, or returns "".
func (g *Group) Waiting() string {
	g.view.mu.Lock()
	defer g.view.mu.Unlock()
	return g.view.waiting
}

// Changed returns a channel that is closed at the next change of Members,
// Leader or Waiting. Take it before reading them.
func (g *Group) Changed() <-chan struct{} { return g.view.changed.Changed() }

func (g *Group) watch() {
	for wait.Any(g.ctx, refreshInterval, g.view.stale) {
		g.refresh()
	}
}

func (g *Group) refresh() {
	cluster := g.identity.Cluster()
	g.gossip.SetCluster(cluster)
	members := merge(servers(g.raft), g.gossip.Members())
	term := g.raft.CurrentTerm()
	_, leaderID := g.raft.LeaderWithID()
	leader, led := find(members, string(leaderID))

	v := g.view
	v.mu.Lock()
	waiting := v.founding
	if cluster != "" {
		waiting = describeWait(members, g.self.ID, led)
	}
	if waiting != "" && v.seedTrouble != "" {
		waiting += "; " + v.seedTrouble
	}
	newTerm := v.noteLeader(g.ctx, leader.ID, term)
	newWait := waiting != v.waiting
	if newTerm || newWait || !slices.Equal(members, v.members) {
		v.members, v.waiting = members, waiting
		v.changed.Notify()
	}
	v.mu.Unlock()

	if newTerm && led {
		g.config.Log.Info("the cluster has a leader", "leader", leader.Name, "term", term)
	}
	if newWait && waiting != "" {
		g.config.Log.Info(waiting)
	}
}

// merge joins the Raft configuration with what gossip knows.
func merge(configured []voters.Server, gossiped []gossip.Member) []Member {
	var members []Member
	for _, s := range configured {
		members = append(members, Member{ID: s.ID, Name: s.Name, API: network.APIAddr(s.Peer), Peer: s.Peer, Joined: true, Voter: s.Voter})
	}
	for _, heard := range gossiped {
		at := slices.IndexFunc(members, func(m Member) bool { return m.ID == heard.ID })
		if at < 0 && !heard.Alive {
			continue
		}
		if at < 0 {
			at = len(members)
			members = append(members, Member{ID: heard.ID, Name: heard.Name})
		}
		m := &members[at]
		m.PID, m.Slots, m.Format, m.Alive = heard.PID, heard.Slots, heard.Format, heard.Alive
		if heard.Alive {
			m.API, m.Peer = heard.API, network.PeerAddr(heard.API)
		}
	}
	slices.SortFunc(members, func(a, b Member) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID)) })
	return members
}

// describeWait is Waiting for a node that has entered a cluster.
func describeWait(members []Member, selfID string, led bool) string {
	if self, _ := find(members, selfID); !self.Joined {
		return "waiting for the leader to add this node"
	}
	if led {
		return ""
	}
	all, up := 0, 0
	for _, m := range members {
		if m.Voter {
			all++
			if m.Alive {
				up++
			}
		}
	}
	if up > all/2 {
		return "waiting for a leader to be elected"
	}
	return fmt.Sprintf("waiting for a leader: %d of %d voters are up, and an election needs %d", up, all, all/2+1)
}

package gossip

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/galestream/gale/internal/watch"
	"github.com/hashicorp/memberlist"
)

// maxDeparted bounds how many dead members are remembered.
const maxDeparted = 256

var errForeign = errors.New("it belongs to another cluster")

// memberView keeps copies of the members, because memberlist's own records race
// with its updates. It is every memberlist delegate; those run under
// memberlist's lock, so nothing here blocks or calls memberlist.
type memberView struct {
	changed func()
	entered watch.Bell // Rings when the cluster id is set.

	mu        sync.Mutex
	self      Member
	published string // The cluster id in memberlist's record of this node.
	others    map[string]Member
	departed  []string // Oldest first.
}

func newMemberView(self Member, changed func()) *memberView {
	return &memberView{changed: changed, entered: watch.NewBell(), self: self, others: map[string]Member{}}
}

func (r *memberView) members() []Member {
	r.mu.Lock()
	defer r.mu.Unlock()
	// Only one node can be at an address. One that started there earlier is dead, even if memberlist has not found that out
	// yet.
	latestBoot := map[string]int64{}
	for _, m := range r.others {
		if m.Alive {
			latestBoot[m.API] = max(latestBoot[m.API], m.Boot)
		}
	}
	all := []Member{r.self}
	for _, m := range r.others {
		m.Alive = m.Alive && m.API != r.self.API && m.Boot == latestBoot[m.API]
		all = append(all, m)
	}
	slices.SortFunc(all, func(a, b Member) int { return cmp.Compare(a.ID, b.ID) })
	return all
}

// update runs change under the lock and then tells the owner.
func (r *memberView) update(change func()) {
	r.mu.Lock()
	change()
	r.mu.Unlock()
	r.changed()
}

func (r *memberView) setCluster(id string) {
	if id == r.local().Cluster {
		return
	}
	r.update(func() {
		r.self.Cluster = id
		maps.DeleteFunc(r.others, func(_ string, m Member) bool { return m.foreignTo(r.self) })
	})
	r.entered.Ring()
}

func (r *memberView) announced() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.published == r.self.Cluster
}

func (r *memberView) local() Member {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.self
}

func (r *memberView) NotifyJoin(node *memberlist.Node) { r.NotifyUpdate(node) }

func (r *memberView) NotifyUpdate(node *memberlist.Node) {
	m, err := decodeMember(node)
	if err != nil {
		return // NotifyAlive has already refused it.
	}
	r.update(func() {
		if m.ID == r.self.ID {
			r.published = m.Cluster
		} else if !m.foreignTo(r.self) {
			r.others[m.ID] = m
			r.departed = slices.DeleteFunc(r.departed, func(id string) bool { return id == m.ID })
		}
	})
}

func (r *memberView) NotifyLeave(node *memberlist.Node) {
	r.update(func() {
		m, known := r.others[node.Name]
		if !known {
			return
		}
		m.Alive = false
		r.others[m.ID] = m
		r.departed = append(r.departed, m.ID)
		if len(r.departed) > maxDeparted {
			delete(r.others, r.departed[0])
			r.departed = r.departed[1:]
		}
	})
}

// NotifyAlive refuses a member of another cluster, and forgets one that was
// met while it was still empty.
func (r *memberView) NotifyAlive(node *memberlist.Node) error {
	m, err := decodeMember(node)
	if err != nil || !m.foreignTo(r.local()) {
		return err
	}
	r.update(func() { delete(r.others, m.ID) })
	return errForeign
}

// NotifyMerge refuses the whole list of another cluster, so that the empty
// nodes waiting to enter that one are not drawn into this one.
func (r *memberView) NotifyMerge(nodes []*memberlist.Node) error {
	self := r.local()
	var refusal error
	for _, node := range nodes {
		m, err := decodeMember(node)
		switch {
		case err != nil:
			return err
		case m.foreignTo(self):
			refusal = errForeign
		case m.Cluster != "" && node.State == memberlist.StateAlive:
			return nil
		}
	}
	return refusal
}

func (r *memberView) NodeMeta(int) []byte { return r.local().encode() }

// Gossip carries nothing but membership, so the rest of memberlist.Delegate
// has nothing to do.

func (*memberView) NotifyMsg([]byte)                {}
func (*memberView) GetBroadcasts(int, int) [][]byte { return nil }
func (*memberView) LocalState(bool) []byte          { return nil }
func (*memberView) MergeRemoteState([]byte, bool)   {}

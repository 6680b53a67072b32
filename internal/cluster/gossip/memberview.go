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

func (v *memberView) members() []Member {
	v.mu.Lock()
	defer v.mu.Unlock()
	// Only one node can be at an address. One that started there earlier is dead, even if memberlist has not found that out
	// yet.
	latestBoot := map[string]int64{}
	for _, m := range v.others {
		if m.Alive {
			latestBoot[m.API] = max(latestBoot[m.API], m.Boot)
		}
	}
	all := []Member{v.self}
	for _, m := range v.others {
		m.Alive = m.Alive && m.API != v.self.API && m.Boot == latestBoot[m.API]
		all = append(all, m)
	}
	slices.SortFunc(all, func(a, b Member) int { return cmp.Compare(a.ID, b.ID) })
	return all
}

// update runs change under the lock and then tells the owner.
func (v *memberView) update(change func()) {
	v.mu.Lock()
	change()
	v.mu.Unlock()
	v.changed()
}

func (v *memberView) setCluster(id string) {
	if id == v.local().Cluster {
		return
	}
	v.update(func() {
		v.self.Cluster = id
		maps.DeleteFunc(v.others, func(_ string, m Member) bool { return m.foreignTo(v.self) })
	})
	v.entered.Ring()
}

func (v *memberView) announced() bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.published == v.self.Cluster
}

func (v *memberView) local() Member {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.self
}

func (v *memberView) NotifyJoin(node *memberlist.Node) { v.NotifyUpdate(node) }

func (v *memberView) NotifyUpdate(node *memberlist.Node) {
	m, err := decodeMember(node)
	if err != nil {
		return // NotifyAlive has already refused it.
	}
	v.update(func() {
		if m.ID == v.self.ID {
			v.published = m.Cluster
		} else if !m.foreignTo(v.self) {
			v.others[m.ID] = m
			v.departed = slices.DeleteFunc(v.departed, func(id string) bool { return id == m.ID })
		}
	})
}

func (v *memberView) NotifyLeave(node *memberlist.Node) {
	v.update(func() {
		m, known := v.others[node.Name]
		if !known {
			return
		}
		m.Alive = false
		v.others[m.ID] = m
		v.departed = append(v.departed, m.ID)
		if len(v.departed) > maxDeparted {
			delete(v.others, v.departed[0])
			v.departed = v.departed[1:]
		}
	})
}

// NotifyAlive refuses a member of another cluster, and forgets one that was
// met while it was still empty.
func (v *memberView) NotifyAlive(node *memberlist.Node) error {
	m, err := decodeMember(node)
	if err != nil || !m.foreignTo(v.local()) {
		return err
	}
	v.update(func() { delete(v.others, m.ID) })
	return errForeign
}

// NotifyMerge refuses the whole list of another cluster, so that the empty
// nodes waiting to enter that one are not drawn into this one.
func (v *memberView) NotifyMerge(nodes []*memberlist.Node) error {
	self := v.local()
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

func (v *memberView) NodeMeta(int) []byte { return v.local().encode() }

// Gossip carries nothing but membership, so the rest of memberlist.Delegate
// has nothing to do.

func (*memberView) NotifyMsg([]byte)                {}
func (*memberView) GetBroadcasts(int, int) [][]byte { return nil }
func (*memberView) LocalState(bool) []byte          { return nil }
func (*memberView) MergeRemoteState([]byte, bool)   {}

package gossip

import (
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/galestream/gale/internal/network"
)

func freeAPI(t *testing.T) string {
	port, release, err := network.ReserveBlock()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(release)
	return fmt.Sprint("127.0.0.1:", port)
}

// start returns a pool and a function that stops it without a word to anyone.
func start(t *testing.T, self Member, contacts func() []string) (p *Pool, crash func()) {
	p, err := Start(Config{
		Self: self, Bind: netip.MustParseAddr("127.0.0.1"), Key: make([]byte, 32),
		Contacts: contacts, Changed: func() {}, Network: new(network.Layer), Log: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		t.Fatal(err)
	}
	crash = sync.OnceFunc(func() {
		p.stop()
		if err := p.list.Shutdown(); err != nil {
			t.Error(err)
		}
		p.tasks.Wait()
	})
	t.Cleanup(crash)
	return p, crash
}

func contacts(apis ...string) func() []string { return func() []string { return apis } }

func sees(t *testing.T, p *Pool, what string, holds func(Member) bool) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !slices.ContainsFunc(p.Members(), holds); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never saw %s in %+v", what, p.Members())
		}
	}
}

func TestSilentNodeDiesAndIsFoundAgainElsewhere(t *testing.T) {
	t.Parallel()
	var whereabouts atomic.Value
	b := Member{ID: "b", API: freeAPI(t)}
	whereabouts.Store(b.API)
	a, _ := start(t, Member{ID: "a", API: freeAPI(t)}, func() []string { return []string{whereabouts.Load().(string)} })
	_, crash := start(t, b, contacts())
	sees(t, a, "b alive", func(m Member) bool { return m.ID == "b" && m.Alive })
	crash()
	sees(t, a, "b dead", func(m Member) bool { return m.ID == "b" && !m.Alive })

	b.API = freeAPI(t)
	whereabouts.Store(b.API)
	start(t, b, contacts())
	sees(t, a, "b back", func(m Member) bool { return m.API == b.API && m.Alive })
}

func TestQuickRestartAndClusterIDAreNoticed(t *testing.T) {
	t.Parallel()
	a, _ := start(t, Member{ID: "a", API: freeAPI(t)}, contacts())
	seed := contacts(fmt.Sprint("localhost:", netip.MustParseAddrPort(a.config.Self.API).Port()))
	b := Member{ID: "b", API: freeAPI(t), PID: 1}
	_, crash := start(t, b, seed)
	sees(t, a, "the first run", func(m Member) bool { return m.PID == 1 })
	crash()
	b.PID = 2
	again, _ := start(t, b, seed)
	again.SetCluster("one")
	sees(t, a, "the second run", func(m Member) bool { return m.PID == 2 && m.Cluster == "one" && m.Alive })
}

func TestAnotherClusterIsRefusedWithItsEmptyNodes(t *testing.T) {
	t.Parallel()
	ours, _ := start(t, Member{ID: "ours", API: freeAPI(t), Cluster: "one"}, contacts())
	theirs, _ := start(t, Member{ID: "theirs", API: freeAPI(t), Cluster: "two"}, contacts())
	start(t, Member{ID: "empty", API: freeAPI(t)}, contacts(theirs.config.Self.API))
	sees(t, theirs, "its empty node", func(m Member) bool { return m.ID == "empty" })
	if err := ours.join(t.Context(), theirs.config.Self.API, nil); err == nil || len(ours.Members()) != 1 {
		t.Errorf("join gave %v and the members %+v", err, ours.Members())
	}
}

func TestRosterDropsFormerTenantsAndDefectors(t *testing.T) {
	r := newMemberView(Member{ID: "self", API: "here", Cluster: "one", Alive: true}, func() {})
	record := func(m Member) *memberlist.Node { return &memberlist.Node{Name: m.ID, Meta: m.encode()} }
	for _, m := range []Member{
		{ID: "new", API: "there", Boot: 2}, {ID: "old", API: "there", Boot: 1},
		{ID: "past self", API: "here"}, {ID: "defector", API: "far"},
	} {
		r.NotifyJoin(record(m))
	}
	if r.NotifyAlive(record(Member{ID: "defector", API: "far", Cluster: "two"})) == nil {
		t.Error("a member of another cluster was accepted")
	}
	var alive []string
	for _, m := range r.members() {
		if m.Alive {
			alive = append(alive, m.ID)
		}
	}
	if want := []string{"new", "self"}; !slices.Equal(alive, want) {
		t.Errorf("alive: %v, want %v", alive, want)
	}
}

package blob

import (
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/galestream/gale/internal/cluster/consensus"
	"github.com/galestream/gale/internal/control"
)

const aLittle = 10 * time.Second

func wantCopy(t *testing.T, n *node, name string, want bool, when string) {
	t.Helper()
	if n.store.has(name) != want {
		t.Errorf("%s, %s has a copy: %v", when, n.name, !want)
	}
}

func TestTransientBlobsGoSoonOnEveryNodeAndAfterARestart(t *testing.T) {
	nodes := startNodes(t, 3)
	name, err := nodes[0].PutUpload(t.Context(), strings.NewReader("state"), Upload{})
	state := everywhere(t, nodes, name, err)
	name, err = nodes[0].Put(t.Context(), strings.NewReader("program"))
	program := everywhere(t, nodes, name, err)
	// The same bytes do not cut short a program's stay.
	if _, err := nodes[0].PutUpload(t.Context(), strings.NewReader("program"), Upload{}); err != nil {
		t.Fatal(err)
	}
	if err := os.Remove(nodes[1].store.path(state)); err != nil {
		t.Fatal(err)
	}
	if _, err := nodes[1].Path(t.Context(), state); err != nil {
		t.Fatal(err)
	}
	nodes[2].restart()
	for _, n := range nodes {
		n.collectAfter(t, control.BlobGrace)
		wantCopy(t, n, state, true, "within the grace")
		n.collectAfter(t, transientFor+aLittle)
		wantCopy(t, n, state, false, "after a minute")
		wantCopy(t, n, program, true, "after a minute")
		n.collectAfter(t, unusedFor+aLittle)
		wantCopy(t, n, program, false, "after an hour")
	}
}

func TestABlobsTimeRunsFromItsLastReference(t *testing.T) {
	nodes := startNodes(t, 1)
	n := nodes[0]
	name, err := n.PutUpload(t.Context(), strings.NewReader("letters"), Upload{})
	letters := everywhere(t, nodes, name, err)
	state := n.alone(t, "state")
	n.NoteCommit("job", []string{state})
	const day = 24 * time.Hour
	n.collectAfter(t, day, letters, state)
	n.collectAfter(t, day+time.Second)
	wantCopy(t, n, state, true, "just after the next checkpoint")
	n.collectAfter(t, day+supersededFor+aLittle)
	wantCopy(t, n, state, false, "soon after")
	wantCopy(t, n, letters, true, "soon after a discard")
	n.collectAfter(t, day+transientFor+aLittle)
	wantCopy(t, n, letters, false, "a minute after")
}

func TestEveryNodeKeepsASlowCheckpointUntilItIsRolledBack(t *testing.T) {
	nodes := startNodes(t, 3)
	name, err := nodes[0].PutUpload(t.Context(), strings.NewReader("state"), Upload{Topology: "job", Layer: "1"})
	everywhere(t, nodes, name, err)
	for _, n := range nodes {
		n.NoteEpochEnded("another")
		n.collectAfter(t, unusedFor/2)
		wantCopy(t, n, name, true, "while it is open")
		n.NoteEpochEnded("job")
		n.collectAfter(t, transientFor+aLittle)
		wantCopy(t, n, name, false, "after a rollback")
	}
}

func TestANodeThatCannotCollectTakesNoMore(t *testing.T) {
	nodes := startNodes(t, 3)
	name, err := nodes[0].PutUpload(t.Context(), strings.NewReader("first"), Upload{})
	first := everywhere(t, nodes, name, err)
	cut := nodes[2]
	cut.leaderless.Store(true)
	cut.collectAfter(t, transientFor+aLittle)
	wantCopy(t, cut, first, true, "with a stale view")
	if _, err := cut.Put(t.Context(), strings.NewReader("second")); !errors.Is(err, consensus.ErrNoQuorum) {
		t.Errorf("an upload got %v", err)
	}
	third := nodes[0].alone(t, "third")
	if err := nodes[0].copyTo(t.Context(), cut.Self(), third, Upload{}); err == nil {
		t.Error("it took a copy")
	}
	if err := nodes[0].Spread(t.Context(), third); err != nil {
		t.Errorf("the majority got %v", err)
	}
	cut.leaderless.Store(false)
	name, err = nodes[0].PutUpload(t.Context(), strings.NewReader("fourth"), Upload{})
	everywhere(t, nodes, name, err)
}

func TestWhatACrashLeftHalfWrittenGoesAtTheStart(t *testing.T) {
	n := startNodes(t, 1)[0]
	whole := n.alone(t, "program")
	const partial = partialPrefix + "123"
	if err := os.WriteFile(n.store.path(partial), []byte("prog"), 0o600); err != nil {
		t.Fatal(err)
	}
	n.restart()
	wantCopy(t, n, partial, false, "after a restart")
	wantCopy(t, n, whole, true, "after a restart")
}

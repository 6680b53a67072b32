package blob

import (
	"context"
	"errors"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/galestream/gale/internal/cluster/consensus"
)

func TestAFetchOutlivesItsFirstCaller(t *testing.T) {
	nodes := startNodes(t, 3)
	name := nodes[1].alone(t, "state")
	arrived, release := nodes[1].holdBack(t, http.MethodGet)
	ctx, cancel := context.WithCancel(t.Context())
	first, second := make(chan error), make(chan error)
	ask := func(ctx context.Context, result chan<- error) {
		_, err := nodes[0].Path(ctx, name)
		result <- err
	}
	go ask(ctx, first)
	<-arrived
	go ask(t.Context(), second)
	cancel()
	if err := <-first; !errors.Is(err, context.Canceled) || errors.Is(err, ErrMissing) {
		t.Errorf("the caller that gave up got %v", err)
	}
	release()
	if err := <-second; err != nil {
		t.Errorf("the other got %v", err)
	}
}

func TestABlobIsMissingOnlyOnTheWordOfNodes(t *testing.T) {
	absent := strings.Repeat("a", 64)
	for _, c := range []struct {
		name          string
		fault         func(nodes []*node)
		missing, lost bool
	}{
		{"all answer", func([]*node) {}, true, true},
		{"one is down", func(n []*node) { n[1].down.Store(true) }, true, false},
		{"most are down", func(n []*node) { n[1].down.Store(true); n[2].down.Store(true) }, false, false},
		{"one cannot be reached", func(n []*node) { n[1].server.Close() }, false, false},
		{"one is starting", func(n []*node) { n[1].routes.Store(http.NewServeMux()) }, false, false},
		{"this one is stopping", func(n []*node) { n[0].Close() }, false, false},
		{"one is silent", func(n []*node) {
			n[1].answerWith(func(_ http.ResponseWriter, r *http.Request) bool {
				<-r.Context().Done()
				return true
			})
		}, false, false},
		{"one cannot open its copy", func(n []*node) {
			n[1].alone(t, "makes the folder")
			if err := os.Symlink(absent, n[1].store.path(absent)); err != nil {
				t.Error(err)
			}
		}, false, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			nodes := startNodes(t, 3)
			c.fault(nodes)
			_, err := nodes[0].Path(t.Context(), absent)
			if err == nil || errors.Is(err, ErrMissing) != c.missing || errors.Is(err, ErrLost) != c.lost {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestABlobOnANodeThatCannotBeReachedIsNotLeftBehind(t *testing.T) {
	nodes := startNodes(t, 3)
	name := nodes[1].alone(t, "state")
	nodes[1].server.Close()
	err := nodes[0].Evacuate(t.Context(), name, func(string) bool { return true })
	if !errors.Is(err, consensus.ErrNoQuorum) {
		t.Errorf("got %v", err)
	}
}

func TestTheSlowestVoterStillGetsItsCopy(t *testing.T) {
	nodes := startNodes(t, 3)
	_, release := nodes[2].holdBack(t, http.MethodHead)
	ctx, cancel := context.WithCancel(t.Context())
	name, err := nodes[0].PutUpload(ctx, strings.NewReader("state"), Upload{})
	cancel()
	release()
	everywhere(t, nodes, name, err)
}

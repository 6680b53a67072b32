package local_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/galestream/gale/components/sequence"
	"github.com/galestream/gale/job/local"
	"github.com/galestream/gale/topology"
)

// heir is an Auditor whose receipt has its name, and the names in those that it was given.
type heir struct {
	outlet
	names []string
	given func(names []string)
}

func (h *heir) Receipt() []byte { return []byte(strings.Join(h.names, " ")) }

func (h *heir) Audit(_ context.Context, receipts [][]byte) error {
	for _, r := range receipts {
		h.names = append(h.names, strings.Fields(string(r))...)
	}
	h.given(h.names[1:])
	return nil
}

func TestEachReceiptGoesToOneTask(t *testing.T) {
	t.Parallel()
	options := local.Options{Log: slog.New(slog.DiscardHandler), StateDir: t.TempDir()}
	var fixed atomic.Bool
	fixed.Store(true)
	var want []string
	for run, tasks := range []int{3, 2, 5, 1} {
		var mu sync.Mutex
		var got []string
		b := topology.New("heirs")
		b.Config.Guarantee = topology.ExactlyOnce
		b.UseSpout("numbers", sequence.Spout{Count: new(int64(10 * (run + 1)))})
		b.Bolt("out", func(task topology.Task) (topology.Bolt, error) {
			return &heir{outlet{fixed: &fixed}, []string{fmt.Sprint(run, "/", task.Index())}, func(names []string) {
				mu.Lock()
				defer mu.Unlock()
				got = append(got, names...)
			}}, nil
		}).Shuffle("numbers").Parallelism(tasks)
		built, err := b.Build()
		must(t, err)
		_, err = local.Run(t.Context(), built, options)
		must(t, err)
		slices.Sort(got)
		if !slices.Equal(got, want) {
			t.Fatalf("run %d got %q, not %q", run, got, want)
		}
		for index := range tasks {
			want = append(want, fmt.Sprint(run, "/", index))
		}
	}
}

package snapshot

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/scratch"
	"github.com/galestream/gale/internal/segment"
	"github.com/galestream/gale/internal/state"
)

func TestUncommittedLayersStayFewAndAreStoredAgainOnlyWhenOld(t *testing.T) {
	u := uncommitted{spool: segment.NewSpool(scratch.In(t.TempDir()), 0, func(error) {})}
	now, puts := time.Unix(1e9, 0), 0
	store := func() {
		t.Helper()
		if _, err := u.store(now, func([]byte) (string, error) { puts++; return fmt.Sprint(puts), nil }); err != nil {
			t.Fatal(err)
		}
	}
	const checkpoints = 500
	for i := range checkpoints {
		heap := segment.NewHeap(u.spool, "bolt", maxHeap)
		heap.Add("t", state.Record{Key: []byte{1}, Value: fmt.Append(nil, i)})
		runs, err := heap.Take()
		if err := errors.Join(err, u.addLayer(runs, fmt.Sprint(i))); err != nil {
			t.Fatal(err)
		}
		store()
		if err := u.shelve(); err != nil {
			t.Fatal(err)
		}
	}
	if puts != checkpoints || len(u.layers) > 8 {
		t.Fatalf("%d blobs were stored, and %d layers are kept", puts, len(u.layers))
	}
	now = now.Add(control.BlobGrace + time.Second)
	store()
	store()
	if puts != checkpoints+len(u.layers) {
		t.Fatalf("%d blobs were stored again, for %d layers", puts-checkpoints, len(u.layers))
	}
}

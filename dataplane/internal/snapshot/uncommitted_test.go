package snapshot

import (
	"fmt"
	"testing"
	"time"

	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/segment"
	"github.com/galestream/gale/internal/state"
)

func TestUncommittedLayersStayFewAndAreStoredAgainOnlyWhenOld(t *testing.T) {
	var u uncommitted
	now, puts := time.Unix(1e9, 0), 0
	store := func() {
		t.Helper()
		if _, err := u.store(now, func([]byte) (string, error) { puts++; return fmt.Sprint(puts), nil }); err != nil {
			t.Fatal(err)
		}
	}
	const checkpoints = 500
	for i := range checkpoints {
		w := segment.Writer{Label: fmt.Sprint(i), Put: func(data []byte) error { return u.addLayer([][]byte{data}, fmt.Sprint("merged", i)) }}
		if err := w.Add(&segment.Record{Component: "bolt", Table: "t", Record: state.Record{Key: []byte{1}, Value: fmt.Append(nil, i)}}); err != nil || w.Flush() != nil {
			t.Fatal(err)
		}
		store()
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

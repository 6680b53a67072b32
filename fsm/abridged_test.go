package fsm

import (
	"encoding/json"
	"fmt"
	"reflect"
	"testing"

	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/manifest"
)

func TestACommitNeedNotRepeatTheSegmentsOfTheLast(t *testing.T) {
	r := newReplica(t)
	r.submit("job", true)
	job := r.bringUp("job")
	layer := func(first, count int) (l manifest.Layer) {
		for i := range count {
			l.Segments = append(l.Segments, fmt.Sprintf("%064x", first+i))
		}
		return l
	}
	with := func(id uint64, layers ...manifest.Layer) manifest.Checkpoint {
		return manifest.Checkpoint{ID: id, Shards: []manifest.Shard{{Layers: layers}}}
	}
	send := func(c manifest.Checkpoint) Result {
		return r.from(job, job.Workers[0], control.Request{Commit: &control.Commit{Epoch: job.Epoch, Checkpoint: c}})
	}
	// These would be 100 GB.
	base := layer(0, 12_000)
	send(with(1, base))
	first := r.State().Named("job").Checkpoint
	next := with(2, base, layer(20_000, 3))
	entry, _ := json.Marshal(next.Abridged(first))
	send(next.Abridged(first))
	if got := r.State().Named("job").Checkpoint; len(entry) > 500 || !reflect.DeepEqual(got.Shards, next.Shards) {
		t.Fatalf("an entry of %d bytes gave %d blobs", len(entry), len(got.Blobs()))
	}
	send(with(3, layer(30_000, 3)))
	wantRefusal(t, send(with(4, base).Abridged(first)), Conflict, "a layer")
}

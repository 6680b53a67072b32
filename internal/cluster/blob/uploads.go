package blob

import (
	"cmp"
	"maps"
	"time"
)

// Upload says what a worker stores a blob for.
type Upload struct {
	// Topology is the id of the worker's topology.
	Topology string
	// Layer is the same for all the segments of one layer. A blob with none stands alone.
	Layer string
}

// outcomeLag is how late a node may hear that a checkpoint has ended.
const outcomeLag = 2 * time.Second

// uploads decides which blobs may still be on their way into a checkpoint, which can take far longer than control.BlobGrace.
// A layer is abandoned once two checkpoints have ended since its last segment. One is not enough, because it may have begun
// before a compaction finished. A layer is also abandoned after a rollback, or after unusedFor.
type uploads map[string]*topologyUploads

type topologyUploads struct {
	// layers gives the layer of each blob, and added when each layer last grew.
	layers map[string]string
	added  map[string]time.Time
	// ended is when a checkpoint last ended. Layers that last grew before cutoff are abandoned.
	ended, cutoff time.Time
}

func (u uploads) add(name string, upload Upload, now time.Time) {
	t := u[upload.Topology]
	if t == nil {
		t = &topologyUploads{layers: map[string]string{}, added: map[string]time.Time{}}
		u[upload.Topology] = t
	}
	layer := cmp.Or(upload.Layer, name)
	t.layers[name] = layer
	t.added[layer] = now
}

// checkpointEnded records that a checkpoint was committed, aborted or refused.
func (u uploads) checkpointEnded(topology string, now time.Time) {
	if t := u[topology]; t != nil {
		t.abandonBefore(t.ended.Add(-outcomeLag))
		t.ended = now
	}
}

// epochEnded records a rollback, or anything else that makes the workers forget what they have stored.
func (u uploads) epochEnded(topology string, now time.Time) {
	if t := u[topology]; t != nil {
		t.abandonBefore(now)
	}
}

func (t *topologyUploads) abandonBefore(cutoff time.Time) {
	if cutoff.After(t.cutoff) {
		t.cutoff = cutoff
	}
}

// pending returns the blobs to keep, and forgets the rest. Any layer is kept for transientFor after it last grew.
func (u uploads) pending(now time.Time) map[string]bool {
	names := map[string]bool{}
	for id, t := range u {
		maps.DeleteFunc(t.added, func(_ string, added time.Time) bool {
			age := now.Sub(added)
			return age > unusedFor || age > transientFor && added.Before(t.cutoff)
		})
		for name, layer := range t.layers {
			if _, live := t.added[layer]; live {
				names[name] = true
			} else {
				delete(t.layers, name)
			}
		}
		if len(t.layers) == 0 {
			delete(u, id)
		}
	}
	return names
}

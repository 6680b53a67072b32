package snapshot

import (
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/galestream/gale/dataplane/internal/checkpoint"
	"github.com/galestream/gale/dataplane/internal/deadletter"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/manifest"
	"github.com/galestream/gale/internal/segment"
)

// uncommitted is what a worker has made since its last committed checkpoint. One that is given up
// leaves it for the next, which stores only what is new.
type uncommitted struct {
	spool *segment.Spool
	// latestFormat is as in segment.Writer.
	latestFormat *atomic.Bool
	// layers is oldest first.
	layers []*newLayer
	// blobs has dead letters and shares.
	blobs []*upload
}

// newLayer is some changes. They are cut into segments as they are stored, so the worker never holds those.
type newLayer struct {
	runs  segment.Runs
	label string
	// Until it is stored, Layer has only a rough size.
	manifest.Layer
	stored  time.Time
	shelved bool
}

// upload is a blob, and when it was last stored.
type upload struct {
	data   []byte
	stored time.Time
	// batch describes a blob of dead letters, and is nil for a share.
	batch *control.LetterBatch
}

type putFunc = func(data []byte) (name string, err error)

// addLayer takes over the latest changes. It merges the newest layers when that is due, so that they take about as much
// room as the state that has changed.
func (u *uncommitted) addLayer(runs segment.Runs, label string) error {
	if len(runs) == 0 {
		return nil
	}
	from, due := checkpoint.Compact(append(u.describeLayers(), roughly(runs)))
	if !due {
		from = len(u.layers)
	}
	for _, l := range slices.Backward(u.layers[from:]) {
		runs = slices.Concat(l.runs, runs)
	}
	runs, err := u.spool.Reduce(runs)
	u.layers = append(slices.Delete(u.layers, from, len(u.layers)), &newLayer{runs: runs, label: label, Layer: roughly(runs)})
	return err
}

// roughly describes the layer that some runs will make.
func roughly(runs segment.Runs) manifest.Layer {
	const headers = 64
	return manifest.Layer{Bytes: headers + runs.Size()}
}

// shelve follows a checkpoint that was stored and then given up. It makes one run of each layer, which frees the
// tasks' memory for the next.
func (u *uncommitted) shelve() error {
	for _, l := range u.layers {
		if l.shelved {
			continue
		}
		run, err := u.spool.Combine(l.runs)
		if err != nil {
			return err
		}
		l.runs, l.shelved = segment.Runs{run}, true
	}
	return nil
}

// addLetters divides letters into batches. origin must be new each time.
func (u *uncommitted) addLetters(letters []deadletter.Letter, origin string) error {
	for described, batch := range deadletter.Batches(letters) {
		data, err := control.EncodeLetters(fmt.Sprint(origin, " ", len(u.blobs)), batch)
		if err != nil {
			return err
		}
		described.Bytes = int64(len(data))
		u.blobs = append(u.blobs, &upload{data: data, batch: &described})
	}
	return nil
}

// addShare stores the segment of a share at once, since layers need its name.
func (u *uncommitted) addShare(data []byte, put putFunc) (name string, err error) {
	u.blobs = append(u.blobs, &upload{data: data, stored: time.Now()})
	return put(data)
}

// store puts the blobs that the nodes lack, or may have collected by now. A second time takes no more disk, since the
// same bytes have the same name. It returns the bytes of state that it has put.
func (u *uncommitted) store(now time.Time, put putFunc) (written int64, err error) {
	for _, l := range u.layers {
		if now.Sub(l.stored) <= control.BlobGrace {
			continue
		}
		l.Layer, err = storeLayer(l.runs.Read(), segment.Writer{Label: l.label, Size: l.Bytes, Latest: u.latestFormat}, put)
		if err != nil {
			return 0, err
		}
		l.stored = now
		written += l.Bytes
	}
	for _, up := range u.blobs {
		if now.Sub(up.stored) <= control.BlobGrace {
			continue
		}
		name, err := put(up.data)
		if err != nil {
			return 0, err
		}
		up.stored = now
		if up.batch != nil {
			up.batch.Blob = name
		}
	}
	return written, nil
}

// storeLayer puts some records. If there are none, the layer has no segment.
func storeLayer(records segment.Source, w segment.Writer, put putFunc) (layer manifest.Layer, err error) {
	w.Put = func(data []byte) error {
		name, err := put(data)
		layer.Segments = append(layer.Segments, name)
		layer.Bytes += int64(len(data))
		return err
	}
	err = records.Into(&w)
	return layer, err
}

func (u *uncommitted) describeLayers() (layers []manifest.Layer) {
	for _, l := range u.layers {
		layers = append(layers, l.Layer)
	}
	return layers
}

func (u *uncommitted) describeLetters() (batches []control.LetterBatch) {
	for _, up := range u.blobs {
		if up.batch != nil {
			batches = append(batches, *up.batch)
		}
	}
	return batches
}

// clear follows a commit.
func (u *uncommitted) clear() {
	for _, l := range u.layers {
		l.runs.Release()
	}
	u.layers, u.blobs = nil, nil
}

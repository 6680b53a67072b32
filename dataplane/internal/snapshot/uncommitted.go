package snapshot

import (
	"fmt"
	"slices"
	"time"

	"github.com/galestream/gale/dataplane/internal/checkpoint"
	"github.com/galestream/gale/dataplane/internal/deadletter"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/manifest"
	"github.com/galestream/gale/internal/segment"
)

// uncommitted is the blobs that a worker has made since its last committed checkpoint. One that is given up
// leaves them for the next, which stores only what is new.
type uncommitted struct {
	// layers is oldest first.
	layers  [][]*upload
	letters []*upload
}

// upload is a blob, and when it was last stored.
type upload struct {
	data   []byte
	name   string
	stored time.Time
	// batch describes a blob of dead letters, and is nil for a segment.
	batch *control.LetterBatch
}

// addLayer takes the segments of the latest changes. It merges the newest layers when that is due, so that
// they take about as much memory as the state that has changed.
func (u *uncommitted) addLayer(segments [][]byte, label string) error {
	if len(segments) == 0 {
		return nil
	}
	u.layers = append(u.layers, uploadsOf(segments))
	from, due := checkpoint.Compact(u.describeLayers())
	if !due {
		return nil
	}
	var sources []segment.Source
	for _, l := range u.layers[from:] {
		sources = append(sources, segment.Read(len(l), func(i int) ([]byte, error) { return l[i].data, nil }))
	}
	merged, err := segment.Merge(sources...).Segments(label)
	u.layers = append(slices.Delete(u.layers, from, len(u.layers)), uploadsOf(merged))
	return err
}

func uploadsOf(segments [][]byte) (layer []*upload) {
	for _, data := range segments {
		layer = append(layer, &upload{data: data})
	}
	return layer
}

// addLetters divides letters into batches. origin must be new each time.
func (u *uncommitted) addLetters(letters []deadletter.Letter, origin string) error {
	for described, batch := range deadletter.Batches(letters) {
		data, err := control.EncodeLetters(fmt.Sprint(origin, " ", len(u.letters)), batch)
		if err != nil {
			return err
		}
		described.Bytes = int64(len(data))
		u.letters = append(u.letters, &upload{data: data, batch: &described})
	}
	return nil
}

// store puts the blobs that the nodes lack, or may have collected by now. A second time takes no more disk, since the
// same bytes have the same name. It returns the bytes of state that it has put.
func (u *uncommitted) store(now time.Time, put func([]byte) (string, error)) (written int64, err error) {
	for _, up := range append(slices.Concat(u.layers...), u.letters...) {
		if now.Sub(up.stored) <= control.BlobGrace {
			continue
		}
		up.name, err = put(up.data)
		if err != nil {
			return 0, err
		}
		up.stored = now
		if up.batch == nil {
			written += int64(len(up.data))
		}
	}
	return written, nil
}

func (u *uncommitted) describeLayers() (layers []manifest.Layer) {
	for _, uploads := range u.layers {
		var layer manifest.Layer
		for _, up := range uploads {
			layer.Segments = append(layer.Segments, up.name)
			layer.Bytes += int64(len(up.data))
		}
		layers = append(layers, layer)
	}
	return layers
}

func (u *uncommitted) describeLetters() (batches []control.LetterBatch) {
	for _, up := range u.letters {
		up.batch.Blob = up.name
		batches = append(batches, *up.batch)
	}
	return batches
}

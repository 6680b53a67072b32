package gateway

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"io"
	"testing"

	"github.com/galestream/gale/internal/segment"
	"github.com/galestream/gale/internal/state"
)

func segmentOf(t testing.TB, label, value string) (data []byte) {
	w := segment.Writer{Label: label, Put: func(segment []byte) error {
		data = segment
		return nil
	}}
	if err := w.Add(&segment.Record{Component: "bolt", Table: "table", Record: state.Record{Key: []byte{1}, Value: []byte(value)}}); err != nil {
		t.Fatal(err)
	}
	if err := w.Flush(); err != nil {
		t.Fatal(err)
	}
	return data
}

func TestSegmentsOfOneLayerAreKnownAsSuch(t *testing.T) {
	layer := func(data []byte) string { return layerOf(bufio.NewReader(bytes.NewReader(data))) }
	label := rand.Text()
	first, second, other := layer(segmentOf(t, label, "a")), layer(segmentOf(t, label, "b")), layer(segmentOf(t, rand.Text(), "a"))
	if first == "" || first != second || first == other || layer([]byte(`{"format":1,"letters":[]}`)) != "" {
		t.Errorf("got %q, %q and %q", first, second, other)
	}
}

func FuzzLayerOfConsumesNothing(f *testing.F) {
	f.Add(segmentOf(f, "label", "value"))
	f.Add([]byte(segment.Magic + "\x01\xff"))
	f.Fuzz(func(t *testing.T, data []byte) {
		content := bufio.NewReader(bytes.NewReader(data))
		layerOf(content)
		if rest, err := io.ReadAll(content); err != nil || !bytes.Equal(rest, data) {
			t.Errorf("%d of %d bytes are left: %v", len(rest), len(data), err)
		}
	})
}

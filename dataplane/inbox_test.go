package dataplane

import (
	"slices"
	"testing"

	"github.com/galestream/gale/dataplane/internal/frame"
	"github.com/galestream/gale/internal/watch"
)

func TestMarkersDoNotPileUpInAnInboxNorPassTheirSendersTuples(t *testing.T) {
	in := inbox{bell: watch.NewBell()}
	for i, h := range []frame.Header{
		{Kind: frame.Marker, From: 1}, {Kind: frame.Marker, From: 2}, {Kind: frame.Marker, From: 1},
		{Kind: frame.Tuples, From: 1}, {Kind: frame.Marker, From: 1}, {Kind: frame.Marker, From: 2},
		{Kind: frame.Barrier, From: 2}, {Kind: frame.Marker, From: 2}, {Kind: frame.Marker, From: 1},
	} {
		h.Arg = uint64(i)
		in.put(arrival{Frame: frame.New(h, nil)})
	}
	var got []uint64
	for _, a := range in.take(nil) {
		got = append(got, a.Arg)
	}
	if want := []uint64{2, 5, 3, 8, 6, 7}; !slices.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

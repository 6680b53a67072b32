package exchange

import (
	"slices"
	"testing"

	"github.com/galestream/gale/dataplane/internal/frame"
	"github.com/galestream/gale/internal/watch"
)

func TestMarkersDoNotPileUpInAnInboxNorPassTheirSendersTuples(t *testing.T) {
	in := Inbox{Bell: watch.NewBell()}
	for i, h := range []frame.Header{
		{Kind: frame.Marker, From: 1}, {Kind: frame.Marker, From: 2}, {Kind: frame.Marker, From: 1},
		{Kind: frame.Tuples, From: 1}, {Kind: frame.Marker, From: 1}, {Kind: frame.Marker, From: 2},
		{Kind: frame.Barrier, From: 2}, {Kind: frame.Marker, From: 2}, {Kind: frame.Marker, From: 1},
	} {
		h.Arg = uint64(i)
		in.put(Arrival{Frame: frame.New(h, nil)})
	}
	var got []uint64
	for _, a := range in.Take(nil) {
		got = append(got, a.Arg)
	}
	if want := []uint64{2, 5, 3, 8, 6, 7}; !slices.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

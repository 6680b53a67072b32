package aligned

import "testing"

func TestUnpublishedBytesPileUpOnlyThroughCheckpointsThatAreGivenUp(t *testing.T) {
	d := unpublishedBytes{open: 4 * maxUnpublished}
	d.close(1)
	if d.piledUp(0) {
		t.Fatal("one large checkpoint is taken for a pile")
	}
	for id := range uint64(3) {
		d.open = maxUnpublished
		d.close(id + 2)
	}
	if !d.piledUp(1) || d.piledUp(2) {
		t.Fatalf("got %+v", d)
	}
}

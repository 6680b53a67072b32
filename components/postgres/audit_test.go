package postgres

import (
	"bytes"
	"io"
	"net"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/galestream/gale/topology"
)

func TestEveryLostCheckpointIsKeptOrReported(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var kept recent[*published]
		var all []uint64
		var last uint64
		megabytes := make([]byte, 2*recentBytes)
		for range rapid.IntRange(1, 20).Draw(t, "commits") {
			size := rapid.IntRange(0, 18).Draw(t, "MiB") << 20
			b := &published{Batch: topology.Batch{Checkpoint: last + rapid.Uint64Range(1, 3).Draw(t, "step"), Data: megabytes[:size:size]}, previous: last}
			if rapid.IntRange(0, 9).Draw(t, "by another task") > 0 {
				kept.add(b)
			}
			last = b.Checkpoint
			all = append(all, last)
			if kept.bytes > recentBytes {
				t.Fatalf("it keeps %d bytes", kept.bytes)
			}
		}
		survived := rapid.SampledFrom(append([]uint64{0}, all...)).Draw(t, "marker")
		var want uint64
		for _, checkpoint := range all {
			if checkpoint > survived && !slices.ContainsFunc(kept.commits, func(b *published) bool { return b.Checkpoint == checkpoint }) {
				want = checkpoint
			}
		}
		if got := lastMissing(survived, last, kept.commits); got != want {
			t.Fatalf("the last that is missing is %d, not %d", want, got)
		}
	})
}

func TestAMarkerIsComparedWithItsReceipt(t *testing.T) {
	home := place{"address", "system/db", "public"}
	r := receipt{Place: home, First: 10, Last: 20, Seen: time.Unix(0, 0)}
	soon, late := r.Seen.Add(retention/2), r.Seen.Add(retention)
	for name, c := range map[string]struct {
		marker
		want finding
	}{
		"upgraded, or restored from a dump": {marker{found: true, checkpoint: 20, now: late, place: place{"new", "new/db", "public"}}, intact},
		"raised by a successor":             {marker{found: true, checkpoint: 21, now: soon, place: home}, intact},
		"restored from an old dump":         {marker{found: true, checkpoint: 10, now: late, place: place{"new", "new/db", "public"}}, behind},
		"emptied":                           {marker{now: soon, place: place{"address", "new/db", "public"}}, behind},
		"a replica at another address":      {marker{now: soon, place: place{"new", "system/db", "public"}}, behind},
		"another database":                  {marker{now: soon, place: place{"new", "system/other", "public"}}, moved},
		"a schema that was used before":     {marker{found: true, checkpoint: 9, now: soon, place: place{"address", "system/db", "old"}}, moved},
		"removed":                           {marker{now: late, place: home}, expired},
	} {
		if got := r.compare(c.marker); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}

func TestReceiptsKeepTheirFormat(t *testing.T) {
	const text = `{"tasks":2,"receipts":[{"run":"r","shard":1,"place":{"address":"a","database":"1/d","schema":"s"},"first":3,"last":4,"seen":"2030-01-31T00:00:00Z"}]}`
	if stored, err := decodeReceipts([]byte("\x01" + text)); err != nil || string(stored.encode()) != "\x01"+text {
		t.Errorf("got %+v, %v", stored, err)
	}
	if _, err := decodeReceipts([]byte("\x02" + text)); !topology.IsFatal(err) {
		t.Errorf("a newer format gives %v", err)
	}
}

func TestALargeWriteShowsProgressBeforeItEnds(t *testing.T) {
	near, far := net.Pipe()
	conn, moved := &meteredConn{Conn: near}, make(chan struct{}, 100)
	conn.progressed.Store(new(func() { moved <- struct{}{} }))
	sent := bytes.Repeat([]byte("row"), 1<<18)
	go func() {
		_, _ = conn.Write(sent)
		conn.Close()
	}()
	half := make([]byte, len(sent)/2)
	_, _ = io.ReadFull(far, half)
	if len(moved) == 0 {
		t.Error("half is sent, and there is no progress")
	}
	if rest, _ := io.ReadAll(far); !bytes.Equal(append(half, rest...), sent) {
		t.Error("other bytes arrived")
	}
}

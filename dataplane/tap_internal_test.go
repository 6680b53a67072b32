package dataplane

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/internal/wire"
	"github.com/galestream/gale/topology"
)

func TestATapIsBoundedAndEndsWithItsReader(t *testing.T) {
	e := &executor{Executor: topology.Executor{Component: "source"}, out: new(outbox)}
	r := &run{local: make([]atomic.Pointer[executor], 1)}
	r.local[0].Store(e)
	ctx, leave := context.WithCancel(t.Context())
	ended := make(chan (<-chan caught))
	start := time.Now()
	go func() { ended <- r.tap(ctx, "source", control.MaxTapCount, control.MaxTapWait) }()

	stream := &host.Stream{Fields: []string{"text", "list"}}
	list := append(wire.AppendArrayHeader(nil, 2*tapCopy), make([]byte, 2*tapCopy)...)
	values := append(wire.AppendString(nil, []byte(strings.Repeat("é", 1<<20))), list...)
	for !e.out.taps.hungry() {
		time.Sleep(time.Millisecond)
	}
	for range 10 * control.MaxTapCount {
		e.out.taps.offerEmit(1, stream, values)
	}
	leave()
	got := <-ended
	if most := 2 + int(control.MaxTapCount*time.Since(start)/control.MaxTapWait); len(got) < 1 || len(got) > most || e.out.taps.on() {
		t.Fatalf("the tap caught %d tuples, of at most %d, or is still open", len(got), most)
	}
	if shown := (<-got).show().Values; len(shown[0]) > tapValue+8 || !strings.HasSuffix(shown[0], `é…"`) || !strings.HasSuffix(shown[1], ` bytes)"`) {
		t.Errorf("the values are %q", shown)
	}
}

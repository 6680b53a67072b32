package inspect

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/internal/task"
	"github.com/galestream/gale/internal/wire"
)

func TestATapIsBoundedAndEndsWithItsReader(t *testing.T) {
	taps := new(Taps)
	ctx, leave := context.WithCancel(t.Context())
	ended := make(chan []control.Tapped)
	start := time.Now()
	go func() { ended <- Tap(ctx, []*Taps{taps}, control.MaxTapCount, control.MaxTapWait) }()

	stream := &host.Stream{Fields: []string{"text", "list"}}
	list := append(wire.AppendArrayHeader(nil, 2*tapCopy), make([]byte, 2*tapCopy)...)
	values := append(wire.AppendString(nil, []byte(strings.Repeat("é", 1<<20))), list...)
	for !taps.Wanting() {
		time.Sleep(time.Millisecond)
	}
	for range 10 * control.MaxTapCount {
		taps.Offer(1, stream, task.View(stream, 1, values).Values)
	}
	leave()
	got := <-ended
	if most := 2 + int(control.MaxTapCount*time.Since(start)/control.MaxTapWait); len(got) < 1 || len(got) > most || taps.all() != nil {
		t.Fatalf("the tap caught %d tuples, of at most %d, or is still open", len(got), most)
	}
	if shown := got[0].Values; len(shown[0]) > tapValue+8 || !strings.HasSuffix(shown[0], `é…"`) || !strings.HasSuffix(shown[1], ` bytes)"`) {
		t.Errorf("the values are %q", shown)
	}
}

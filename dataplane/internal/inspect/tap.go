package inspect

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/galestream/gale/internal/backoff"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/internal/wire"
)

const (
	// tapTurn is how often a tap is given room for more.
	tapTurn = 50 * time.Millisecond
	// A tap copies up to tapCopy bytes of a tuple. It shows up to tapValue of a value, and about tapTuple in all.
	tapCopy  = 64 << 10
	tapValue = 1 << 10
	tapTuple = 8 << 10
)

// tap is one reader's sample of a component. Executors copy tuples into it while it has room, and never wait for it.
type tap struct {
	room atomic.Int32
	// samples can hold all that it is ever given room for.
	samples chan sample
}

type sample struct {
	at     time.Time
	task   int
	stream *host.Stream
	values [][]byte
}

// Taps is those that are open on an executor.
type Taps struct {
	// open is nil while there are none. It changes under mu.
	open atomic.Pointer[[]*tap]
	mu   sync.Mutex
}

func (ts *Taps) all() []*tap {
	if open := ts.open.Load(); open != nil {
		return *open
	}
	return nil
}

// Wanting reports whether a tap has room for a tuple.
func (ts *Taps) Wanting() bool { return ts.open.Load() != nil && ts.haveRoom() }

func (ts *Taps) haveRoom() bool {
	return slices.ContainsFunc(ts.all(), func(t *tap) bool { return t.room.Load() > 0 })
}

// set opens or closes a tap.
func (ts *Taps) set(t *tap, open bool) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	next := slices.DeleteFunc(slices.Clone(ts.all()), func(o *tap) bool { return o == t })
	if open {
		next = append(next, t)
	}
	if len(next) == 0 {
		ts.open.Store(nil)
	} else {
		ts.open.Store(&next)
	}
}

// Offer gives a tuple to each tap that has room.
func (ts *Taps) Offer(task int, stream *host.Stream, values [][]byte) {
	for _, t := range ts.all() {
		if room := t.room.Load(); room > 0 && t.room.CompareAndSwap(room, room-1) {
			t.samples <- sample{time.Now().UTC(), task, stream, abridge(values)}
		}
	}
}

// abridge copies values, but only the start of long text, and only the size of what else is too large.
func abridge(values [][]byte) [][]byte {
	copies, room := make([][]byte, len(values)), tapCopy
	for i, value := range values {
		switch kind, size, n := wire.Header(value); {
		case kind == wire.String && n > 2*tapValue && room > 2*tapValue:
			copies[i] = wire.AppendString(nil, value[size:size+2*tapValue])
		case kind == wire.Bytes && n > 2*tapValue && room > 2*tapValue:
			copies[i] = wire.AppendBytes(nil, value[size:size+2*tapValue])
		case len(value) > max(room, 16):
			copies[i] = wire.AppendString(nil, fmt.Appendf(nil, "… (%d bytes)", len(value)))
		default:
			copies[i] = slices.Clone(value)
		}
		room -= len(copies[i])
	}
	return copies
}

func (c sample) show() control.Tapped {
	shown := control.Tapped{Time: c.at, Task: c.task, Stream: c.stream.Name, Fields: append([]string{}, c.stream.Fields...), Values: []string{}}
	room := tapTuple
	for _, value := range c.values {
		text := control.ValueText(value, min(tapValue, max(room, 24)))
		shown.Values = append(shown.Values, text)
		room -= len(text)
	}
	return shown
}

// Tap samples some executors' tuples for a time, or until ctx ends. Room for up to count is given evenly over that time,
// and what is not used is kept for a burst.
func Tap(ctx context.Context, executors []*Taps, count int, wait time.Duration) []control.Tapped {
	t := &tap{samples: make(chan sample, count)}
	for _, taps := range executors {
		taps.set(t, true)
		defer taps.set(t, false)
	}
	start, given := time.Now(), 0
	for passed := time.Duration(0); passed < wait; passed = time.Since(start) {
		until := min(passed+tapTurn, wait)
		due := min(count, 1+int(time.Duration(count)*until/wait), 1+int(control.MaxTapRate*until/time.Second))
		t.room.Add(int32(due - given))
		given = due
		if !backoff.Sleep(ctx, until-passed) {
			break
		}
	}
	tuples := []control.Tapped{}
	for len(t.samples) > 0 {
		tuples = append(tuples, (<-t.samples).show())
	}
	return tuples
}

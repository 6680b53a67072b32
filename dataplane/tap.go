package dataplane

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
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
	// caught can hold all that it is ever given room for.
	caught chan caught
}

type caught struct {
	at     time.Time
	task   int
	stream *host.Stream
	values [][]byte
}

// taps is those that are open on an executor.
type taps struct {
	// open is nil while there are none. It changes under mu.
	open atomic.Pointer[[]*tap]
	mu   sync.Mutex
}

func (ts *taps) on() bool { return ts.open.Load() != nil }

func (ts *taps) all() []*tap {
	if open := ts.open.Load(); open != nil {
		return *open
	}
	return nil
}

func (ts *taps) hungry() bool {
	return ts.on() && ts.haveRoom()
}

func (ts *taps) haveRoom() bool {
	return slices.ContainsFunc(ts.all(), func(t *tap) bool { return t.room.Load() > 0 })
}

// set opens or closes a tap.
func (ts *taps) set(t *tap, open bool) {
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

// offerEmit is offer for values that are one after another.
func (ts *taps) offerEmit(task int, stream *host.Stream, values []byte) {
	if ts.hungry() {
		ts.offer(task, stream, view(stream, task, values).Values)
	}
}

func (ts *taps) offer(task int, stream *host.Stream, values [][]byte) {
	for _, t := range ts.all() {
		if room := t.room.Load(); room > 0 && t.room.CompareAndSwap(room, room-1) {
			t.caught <- caught{time.Now().UTC(), task, stream, abridge(values)}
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

func (c caught) show() control.Tapped {
	shown, room := control.Tapped{Time: c.at, Task: c.task, Stream: c.stream.Name, Fields: append([]string{}, c.stream.Fields...), Values: []string{}}, tapTuple
	for _, value := range c.values {
		text := control.ValueText(value, min(tapValue, max(room, 24)))
		shown.Values, room = append(shown.Values, text), room-len(text)
	}
	return shown
}

func (w *worker) serveTap(out http.ResponseWriter, r *http.Request) {
	count, _ := strconv.Atoi(r.FormValue("count"))
	wait, _ := time.ParseDuration(r.FormValue("wait"))
	if count < 1 || count > control.MaxTapCount || wait <= 0 || wait > control.MaxTapWait {
		http.Error(out, "the count or the wait is out of range", http.StatusBadRequest)
		return
	}
	defer w.openTaps.Add(-1)
	if w.openTaps.Add(1) > control.MaxTaps {
		http.Error(out, fmt.Sprintf("a worker has %d taps open, which is the limit; try again when one has ended", control.MaxTaps), http.StatusTooManyRequests)
		return
	}
	tuples := []control.Tapped{}
	if run := w.current.Load(); run != nil {
		for got := run.tap(r.Context(), r.FormValue("component"), count, wait); len(got) > 0; {
			tuples = append(tuples, (<-got).show())
		}
	}
	_ = json.NewEncoder(out).Encode(tuples) // it fails only if the caller has gone
}

// tap samples a component for a time, or until ctx ends. Room is given evenly over that time, and what is not
// used is kept for a burst.
func (r *run) tap(ctx context.Context, component string, count int, wait time.Duration) <-chan caught {
	t := &tap{caught: make(chan caught, count)}
	for e := range r.each {
		if e.Component == component {
			e.out.taps.set(t, true)
			defer e.out.taps.set(t, false)
		}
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
	return t.caught
}

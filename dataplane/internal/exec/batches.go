package exec

import (
	"errors"
	"fmt"
	"time"

	"github.com/galestream/gale/dataplane/internal/frame"
	"github.com/galestream/gale/dataplane/internal/measure"
	"github.com/galestream/gale/dataplane/internal/system"
)

// When a bolt is fast, its acks and counters are updated once for each batch and not for each tuple. It counts as
// fast if its last large batch took little time for each tuple. One that turns slow is interrupted by the next report.
const (
	largeBatch = 512
	fastTuple  = 20 * time.Microsecond
)

func (b *Bolt) executeBatch(f *frame.Frame, from *Sender) error {
	start := time.Now()
	b.setNow(start)
	b.Cursor.Start(f)
	b.Sender, b.current, b.source, b.counted = from, nil, nil, 0
	large := len(f.Body) >= largeBatch
	b.FastPath = large && b.wasFast && !b.sampling()
	for {
		done, err := b.executeSome()
		b.Cursor.EndRun()
		b.countAndAck()
		if large {
			b.wasFast = time.Since(start) <= time.Duration(b.counted+1)*fastTuple
			b.FastPath = b.wasFast
		}
		if done || err != nil {
			b.Cursor.Roots = b.Cursor.Roots[:0]
			return errors.Join(err, b.Cursor.Err)
		}
		b.betweenTuples()
	}
}

var errMismatch = fmt.Errorf("%w: a tuple does not fit its stream, sender or receiver", frame.ErrMalformed)

// executeSome runs to the end of the batch, or until a tuple panics or the executor is interrupted.
func (b *Bolt) executeSome() (done bool, err error) {
	c, t, interrupted := &b.Cursor, b.current, &b.Interrupted
	defer func() {
		if t := b.current; t != nil && t.Executing() {
			t.Recover(recover())
		}
	}()
	if t != nil {
		t.beginRun()
	}
	for !interrupted.Load() {
		switch c.Next() {
		case frame.Tuple:
			if t == nil || len(c.Values) != len(b.source.Fields) {
				return true, errMismatch
			}
			if !b.FastPath {
				b.countAndAck()
				b.sample(c.Values)
			}
			if t.Execute(c.Values) {
				b.uncounted++
				if t.Call.HasStaged() {
					t.SendStaged()
				}
			}
		case frame.NewAddress:
			b.count()
			if !b.Fits(c, b.Sender) {
				return true, errMismatch
			}
			t = b.followAddress()
			t.beginRun()
		default:
			return true, nil
		}
	}
	return b.Ctx.Err() != nil, nil
}

// followAddress follows the cursor to another task or stream.
func (b *Bolt) followAddress() *BoltTask {
	stream := b.Cursor.Source.Stream()
	b.current, b.source, b.input = b.Tasks[b.Cursor.Target], b.Sender.Streams[stream], b.Sender.inputs[stream]
	b.current.Call.Stream, b.current.Call.Task = b.source, b.Cursor.Source.Task()
	return b.current
}

// Fits reports whether a cursor's address names a task of the sender, a stream that the bolt reads, and a task here.
func (b *Bolt) Fits(c *frame.Cursor, from *Sender) bool {
	place, stream := c.Source.Task()-from.Layout.FirstTask, c.Source.Stream()
	return place >= 0 && place < from.Layout.Tasks && stream < len(from.Streams) && from.Streams[stream] != nil && c.Target < len(b.Tasks)
}

func (b *Bolt) count() {
	if t := b.current; t != nil && t.uncountedHolds > 0 {
		t.unacked.Add(t.uncountedHolds)
		t.uncountedHolds = 0
	}
	if b.uncounted > 0 {
		b.current.executed.Add(b.uncounted)
		b.input.received.Add(b.uncounted)
		b.counted += b.uncounted
		b.uncounted = 0
	}
}

// countAndAck counts the tuples that have been executed, and acks those of them that are in a tree.
func (b *Bolt) countAndAck() {
	b.count()
	if len(b.Cursor.Acks) > 0 {
		b.Out.Ack(b.Cursor.Acks...)
		b.Cursor.Acks = b.Cursor.Acks[:0]
	}
}

// sampling reports whether anyone wants a look at the next tuple. Only a batch off the fast path gives one.
func (b *Bolt) sampling() bool { return b.keys.Wanting() || b.tapsInput() }

// tapsInput reports whether a tap wants the input of a bolt that has no output.
func (b *Bolt) tapsInput() bool { return len(b.Component.Streams) == 0 && b.Probe.Taps.Wanting() }

// sample looks at the tuple that is about to be executed.
func (b *Bolt) sample(values [][]byte) {
	if b.keys.Wanting() {
		b.keys.Add(b.current.ID(), values, b.input.key)
	}
	if b.tapsInput() {
		b.Probe.Taps.Offer(b.current.ID(), b.source, values)
	}
}

// betweenTuples keeps a long batch of slow tuples from holding up the rest, and waits until the next may be executed.
func (b *Bolt) betweenTuples() {
	for {
		wakeAt := b.attend()
		if b.Ctx.Err() != nil {
			return
		}
		now := time.Now()
		admitted, again := b.guarantee.Admit(now)
		if admitted {
			return
		}
		if again.IsZero() || again.After(now) {
			// It has input, and only its own unfinished work keeps it from that.
			b.Out.Flush()
			b.await(system.Earliest(wakeAt, again), measure.Busy)
		}
	}
}

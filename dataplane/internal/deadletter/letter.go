// Package deadletter makes dead letters, divides them into the batches in which they are stored, and replays them.
// Both guarantees use it. They differ only in when a batch is stored, and in when a replayed letter counts as done.
package deadletter

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/galestream/gale/ack"
	"github.com/galestream/gale/dataplane/internal/plan"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/internal/task"
	"github.com/galestream/gale/internal/wire"
	"github.com/galestream/gale/topology"
)

// Letter is a dead letter on its way to the store.
type Letter struct {
	control.Letter
	// Source is the component that emitted its tuple.
	Source string
	// Round is that of the replay which it comes back from, or 0.
	Round uint32
}

// OfRecord returns the letter of a record that a spout emitted, and that has failed.
func OfRecord(p *plan.Plan, spout *plan.Component, r *ack.Record, now time.Time) control.Letter {
	stream := spout.Streams[r.Stream]
	l := control.Letter{
		Time: now.UTC(), Stream: stream.Name, Fields: stream.Fields, Values: r.Values,
		Bolt: r.Last.Component, Error: r.Last.Error, Attempts: r.Attempts,
	}
	if executor, direct := p.ExecutorOf(int(r.Direct)); direct {
		bolt := p.ComponentOf[executor]
		l.To, l.Index = bolt.ID, bolt.Index(int(r.Direct))
	}
	return l
}

// NotEmittedAgain ends the error of a record that its spout was to replay itself.
const NotEmittedAgain = " (the spout did not emit it again)"

// PackRejected returns input that a spout has rejected as a value, followed by the text of the cause.
func PackRejected(raw []byte, cause error) []byte {
	why := task.Message(cause)
	packed := make([]byte, 0, len(raw)+len(why)+8)
	if utf8.Valid(raw) {
		return append(wire.AppendString(packed, raw), why...)
	}
	return append(wire.AppendBytes(packed, raw), why...)
}

var rejectedFields = []string{"raw"}

// OfRejected returns the letter of what PackRejected returned.
func OfRejected(packed []byte, now time.Time) control.Letter {
	raw, why := wire.Cut(packed)
	return control.Letter{Time: now.UTC(), Fields: rejectedFields, Values: raw, Error: string(why), Attempts: 1, Rejected: true}
}

// Halt returns the error that takes the place of a dead letter when on_failure is halt.
func Halt(in *host.Input, attempts int, why string) error {
	tuple := task.Clip(fmt.Sprint(topology.Tuple(in.Tuple())), task.MaxMessage/4)
	return topology.Fatal(fmt.Errorf("the record %s failed %s, and on_failure is halt; the last error: %s", tuple, Times(attempts), why))
}

// Times puts a number of attempts into words.
func Times(n int) string {
	if n == 1 {
		return "once"
	}
	return fmt.Sprintf("%d times", n)
}

// Batches sorts letters, keeping the order of those of one kind, and yields them in batches that each fit a blob. The
// description of a batch lacks only the blob's name and size. The letters are bolts' input, unless they are rejected.
func Batches(letters []Letter) iter.Seq2[control.LetterBatch, []control.Letter] {
	return func(yield func(control.LetterBatch, []control.Letter) bool) {
		slices.SortStableFunc(letters, compareKinds)
		var batch []control.Letter
		size := 0
		for i, l := range letters {
			batch = append(batch, l.Letter)
			size += l.Size()
			if size <= control.BatchBytes && i+1 < len(letters) && compareKinds(letters[i+1], l) == 0 {
				continue
			}
			if !yield(control.LetterBatch{Source: l.Source, Count: len(batch), AtBolt: !l.Rejected, Rejected: l.Rejected, Round: l.Round}, batch) {
				return
			}
			batch, size = nil, 0
		}
	}
}

// compareKinds orders letters so that those which may share a batch are equal.
func compareKinds(a, b Letter) int {
	switch {
	case a.Source != b.Source || a.Rejected == b.Rejected:
		return cmp.Or(cmp.Compare(a.Source, b.Source), cmp.Compare(a.Round, b.Round))
	case a.Rejected:
		return 1
	}
	return -1
}

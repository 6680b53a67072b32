package dataplane_test

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/topology"
)

// picky counts up to end, and rejects the odd numbers.
type picky struct {
	next, end int
	acks      *atomic.Int64
}

func addPicky(b *topology.Builder, end int) (acks *atomic.Int64) {
	acks = new(atomic.Int64)
	b.Spout("picky", func(t topology.Task) (topology.Spout, error) {
		position, _ := t.Position("all")
		next, _ := strconv.Atoi(position)
		return &picky{next, end, acks}, nil
	}).Fields("n")
	return acks
}

func (p *picky) Next(out topology.Output) error {
	switch {
	case p.next == p.end:
		return topology.ErrEnd
	case p.next%2 == 1:
		out.WithID(p.next).Reject(fmt.Append(nil, p.next), errors.New("it is odd"))
	default:
		out.Emit(p.next)
	}
	p.next++
	return nil
}

func (p *picky) Ack(any) { p.acks.Add(1) }

func (p *picky) Positions() map[string]string { return map[string]string{"all": strconv.Itoa(p.next)} }

func TestRejectedInputIsStoredAndThenAcked(t *testing.T) {
	for _, guarantee := range []topology.Guarantee{topology.AtMostOnce, topology.AtLeastOnce, topology.ExactlyOnce} {
		t.Run(string(guarantee), func(t *testing.T) {
			b := topology.New("rejects")
			b.Config.Guarantee = guarantee
			acks := addPicky(b, 200)
			b.BoltFunc("sink", discard).Shuffle("picky")
			r := run(t, b)
			letters := r.deadLetters()
			if len(letters) != 100 || acks.Load() != 100 {
				t.Fatalf("%d letters and %d acks", len(letters), acks.Load())
			}
			if l := letters[0]; !l.Rejected || l.ByField()["raw"] != "1" || l.Error != "it is odd" {
				t.Errorf("the first letter is %+v", l)
			}
		})
	}
}

func TestRejectedInputAppearsOnceThroughARollback(t *testing.T) {
	const n = 20_000
	b := exactly(2)
	b.Config.MaxPending = 500
	addPicky(b, n)
	b.BoltFunc("sink", discard).Shuffle("picky")
	r := start(t, b)
	r.await("letters", func() bool { return r.topology().DeadLetters() > 0 })
	r.restart(1)
	r.awaitStatus(fsm.Finished)
	letters, distinct := r.deadLetters(), map[any]bool{}
	for _, l := range letters {
		distinct[l.ByField()["raw"]] = true
	}
	if len(letters) != n/2 || len(distinct) != n/2 {
		t.Errorf("%d letters, of which %d differ", len(letters), len(distinct))
	}
}

func TestAReplayLeavesRejectedInputStored(t *testing.T) {
	for _, b := range []*topology.Builder{topology.New("rejects"), exactly(1)} {
		var fixed atomic.Bool
		var seen tally
		addPicky(b, 10)
		b.BoltFunc("sink", func(in topology.Tuple, _ topology.Output) error {
			if in.Int("n") == 4 && !fixed.Load() {
				return topology.BadRecord(errors.New("not yet"))
			}
			seen.add(0, in.Int("n")/2)
			return nil
		}).Shuffle("picky")
		r := run(t, b)
		fixed.Store(true)
		replay := fsm.Command{Letters: &fsm.LettersOp{Name: r.topology().Spec.Name}}
		r.apply(replay)
		r.schedule(1)
		r.awaitStatus(fsm.Finished)
		seen.check(t, 5, 1, 1)
		if left := r.topology(); left.DeadLetters() != 5 || left.RejectedLetters() != 5 {
			t.Errorf("the letters left are %+v", left.Letters)
		}
		if result := r.apply(replay); result.Refusal == "" {
			t.Error("a replay of rejected input alone was accepted")
		}
	}
}

func TestRejectedInputHaltsOnRequest(t *testing.T) {
	b := topology.New("rejects")
	b.Config.OnFailure = topology.Halt
	addPicky(b, 10)
	r := start(t, b)
	r.awaitStatus(fsm.Failed)
	if got := r.topology(); !strings.Contains(got.Reason, "it is odd") || got.DeadLetters() > 0 || len(got.Positions) > 0 {
		t.Errorf("it failed with %q, %d letters and the positions %v", got.Reason, got.DeadLetters(), got.Positions)
	}
}

func TestAFloodOfRejectedInputWaitsForTheStore(t *testing.T) {
	const n, fit = 1100, 1024
	huge := bytes.Repeat([]byte("€"), 30_000)
	for _, b := range []*topology.Builder{topology.New("rejects"), exactly(1)} {
		var flowing atomic.Bool
		var rejected atomic.Int64
		b.Spout("flood", func(topology.Task) (topology.Spout, error) {
			return flood(func(out topology.Output) error {
				if flowing.Load() && rejected.Load() < n {
					out.Reject(huge, errors.New("no"))
					rejected.Add(1)
				}
				return nil
			}), nil
		}).Fields("n")
		r := start(t, b)
		r.awaitStatus(fsm.Active)
		r.away.Lock()
		flowing.Store(true)
		r.await("a full spout", func() bool { return rejected.Load() > fit-10 })
		holds(t, func() bool { return rejected.Load() <= fit })
		r.away.Unlock()
		r.await("the rest", func() bool { return rejected.Load() > fit })
	}
}

type flood topology.SpoutFunc

func (f flood) Next(out topology.Output) error { return f(out) }
func (flood) Positions() map[string]string     { return nil }

// holds checks for a moment that something stays true.
func holds(t *testing.T, condition func() bool) {
	t.Helper()
	for range 50 {
		time.Sleep(2 * time.Millisecond)
		if !condition() {
			t.Error("the spout went past its bound")
			return
		}
	}
}

package dataplane_test

import (
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/topology"
)

// hours is a spout whose records are an hour apart, and so large that a few hundred are all the lead that it may have.
type hours struct {
	// It emits up to the gate, and ends at hoursTotal.
	gate, next atomic.Int64
	live       bool
}

const hoursTotal, hoursLead = 8000, 2000

var hoursPadding = strings.Repeat("x", 8<<10)

func (h *hours) add(b *topology.Builder, id string, gate int64) *topology.SpoutNode {
	h.gate.Store(gate)
	return b.Spout(id, func(t topology.Task) (topology.Spout, error) {
		position, _ := t.Position("all")
		next, _ := strconv.ParseInt(position, 10, 64)
		h.next.Store(next)
		t.Reading("all")
		return h, nil
	}).Fields("n", "padding")
}

func (h *hours) Next(out topology.Output) error {
	switch n := h.next.Load(); {
	case n == hoursTotal:
		return topology.ErrEnd
	case n < h.gate.Load():
		out.Emit(time.Unix(1e9+n*3600, 0), hoursPadding)
		h.next.Add(1)
	}
	return nil
}

func (h *hours) Live() bool { return h.live }

func (h *hours) Positions() map[string]string {
	return map[string]string{"all": fmt.Sprint(h.next.Load())}
}

func discardAll(topology.Task) (topology.Bolt, error) { return topology.BoltFunc(discard), nil }

// meet has two spouts meet in a stateful bolt, one of them stuck after a few records.
func meet(b *topology.Builder, fast, slow *hours, timeInBolt bool) {
	timed := topology.EventTime{Field: "n"}
	first, second := fast.add(b, "fast", hoursTotal), slow.add(b, "slow", 10)
	relay := b.BoltFunc("relay", func(in topology.Tuple, out topology.Output) error {
		out.Emit(in.Time("n"))
		return nil
	}).Shuffle("fast").Shuffle("slow").Fields("n")
	if timeInBolt {
		relay.EventTime(timed)
	} else {
		first.EventTime(timed)
		second.EventTime(timed)
	}
	b.Bolt("join", discardAll).Global("relay").Stateful()
}

func TestASpoutThatIsAheadWaitsThroughCheckpointsAndACrashUntilTheOtherMovesOn(t *testing.T) {
	t.Parallel()
	for _, timeInBolt := range []bool{false, true} {
		var fast, slow hours
		b := exactly(3)
		meet(b, &fast, &slow, timeInBolt)
		r := start(t, b)
		waits := func() bool {
			stored := r.topology().Positions["fast"]["all"] == fmt.Sprint(fast.next.Load())
			return stored && r.metricsOf("fast").WaitsFor == "slow (all)"
		}
		r.await("wait", waits)
		// A bolt that is slow to find the times lets the spout go further.
		if n := fast.next.Load(); n > hoursLead && !timeInBolt {
			t.Fatalf("it has emitted %d records", n)
		}
		epoch := r.topology().Epoch
		r.restart(2)
		r.await("wait after a rollback", func() bool { return r.topology().Epoch > epoch && waits() })
		slow.gate.Store(hoursTotal)
		r.awaitStatus(fsm.Finished)
	}
}

func TestNoSpoutWaitsThatIsLiveOrThatMayHaveAnOlderPeer(t *testing.T) {
	t.Parallel()
	for format, live := range map[int]bool{fsm.Format: true, 1: false} {
		fast, slow, b := &hours{live: live}, new(hours), exactly(2)
		meet(b, fast, slow, false)
		r := startIn(t, format, b)
		r.await("end of the fast spout", func() bool { return fast.next.Load() == hoursTotal })
	}
}

package dataplane

import (
	"iter"
	"sync"
	"time"

	"github.com/galestream/gale/internal/segment"
	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/topology"
)

// open makes the task's instance, with a store for its topology.SpoutState if there are checkpoints. It reports
// false if the executor was stopped first.
func (t *spoutTask) open() bool {
	s := t.spout
	// Only a spout that has state waits for the restore.
	records := sync.OnceValue(func() *segment.Heap { return s.run.checkpoints.keeper.recordsOf(&t.task) })
	restored := func(table string) iter.Seq[state.Record] {
		if records() == nil {
			return func(func(state.Record) bool) {} // It has been stopped, and is never captured.
		}
		return records().Records(t.Component(), table)
	}
	opened := s.openTask(&t.task, func() (any, error) {
		if s.receipts != nil {
			t.store = state.NewStore(nil, t.Index(), t.Count(), restored)
		}
		return s.run.code.Spouts[s.Component].OpenSpout(&t.task)
	})
	if opened && t.store != nil {
		t.store.Seal()
	}
	return opened
}

// captureState adds what has changed in the tasks' state to a capture. If it cannot, it fails the topology.
func (s *spout) captureState(c *capture) bool {
	c.whole = s.run.checkpoints.keeper.wantsWhole.Load()
	for _, t := range s.spouts {
		if t.store == nil {
			continue // It is not opened while the topology only replays dead letters.
		}
		t.store.Now = time.Now().UnixMilli()
		t.store.Tidy()
		c.cover.SpoutState = c.cover.SpoutState || !t.store.Empty()
		if c.whole {
			t.store.Soil()
		}
		err := guard(func() error {
			return t.store.Changes(func(table string, r state.Record) { c.changes.Add(s.Component, table, r) })
		})
		if err != nil {
			t.Report(topology.Fatal(err))
			s.broken = true
			return false
		}
	}
	return true
}

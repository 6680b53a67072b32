package dataplane

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/galestream/gale/internal/backoff"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/segment"
	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/topology"
)

const (
	tidyEvery = time.Second
	// An executor has room for maxVisits, each of which waits for visitLimit.
	maxVisits  = 64
	visitLimit = 3 * time.Second
)

// open makes the task's instance, with its state. It reports false if the executor was stopped first.
func (t *boltTask) open() bool {
	b, records := t.bolt, new(segment.Heap)
	if b.exact != nil {
		b.excuse(&t.task, "it waits for its state to be restored")
		records = b.run.checkpoints.keeper.recordsOf(&t.task)
		if records == nil {
			return false
		}
		b.excuse(nil, "")
		t.resume()
	}
	opened := b.openTask(&t.task, func() (any, error) {
		t.store = t.newStore(records)
		t.store.Watermark = t.watermark
		if t.ended != 0 && b.run.orders.Load().ReplayOnly {
			t.store.Watermark = state.Forever
		}
		return b.run.code.Bolts[b.Component].OpenBolt(t)
	})
	if !opened {
		return false
	}
	t.code = t.instance.(topology.Bolt)
	t.sink.code, _ = t.code.(topology.Committer)
	if err := errors.Join(t.openOwnTables(), t.store.CheckOpened()); err != nil {
		t.Report(topology.Fatal(err))
		<-b.ctx.Done()
		return false
	}
	t.store.Seal()
	defer t.store.Keep()
	if b.exact == nil {
		return true
	}
	// The restored tuples and timers come before any new tuple.
	b.interrupted.Store(true)
	b.exact.restoreUnsettled(t)
	return t.sink.redo()
}

func (t *boltTask) resume() {
	p, orders, now := t.bolt.run.checkpoints.keeper.pastOf(&t.task), t.bolt.run.orders.Load(), t.progress()
	t.watermark = p.watermark
	if p.ended {
		t.ended, t.finished, t.expedited = now, now, [2]uint64{now, now}
	}
	// The Finish of a kill stands only for that kill, and not for a topology that starts from its savepoint.
	if p.finished && orders.Mode == control.Drain && !orders.Resumes {
		t.finished = now
	}
}

func (t *boltTask) openOwnTables() (err error) {
	if t.bolt.exact == nil {
		if t.sink.code != nil {
			return errors.New("it is a Committer, which needs checkpoints; set the guarantee to " + string(topology.ExactlyOnce))
		}
		return nil
	}
	t.ownKey = t.store.OwnKey()
	t.unsettled, err = state.NewCells[storedInput](t.store, unsettledTable, state.Options{})
	if err == nil {
		t.sink.pieces, err = state.NewCells[piece](t.store, batchTable, state.Options{})
	}
	return err
}

// Store implements topology.Task.
func (t *task) Store() *state.Store { return t.store }

func (b *bolt) setNow(now time.Time) {
	ms := now.UnixMilli()
	b.nowMillis.Store(ms)
	for _, t := range b.bolts {
		t.store.Now = ms
	}
}

// keepState answers visits, and frees what has expired. It returns when it is next due.
func (b *bolt) keepState(now time.Time) time.Time {
	for len(b.visits) > 0 {
		(<-b.visits)()
	}
	if !now.Before(b.nextTidy) {
		b.nextTidy = backoff.Beat(now, tidyEvery)
		for _, t := range b.bolts {
			t.store.Tidy()
		}
		b.measureState()
	}
	return b.nextTidy
}

func (b *bolt) measureState() {
	var records, bytes int64
	for _, t := range b.bolts {
		n, size := t.store.Size()
		records, bytes = records+int64(n), bytes+size
	}
	b.stateRecords.Store(records)
	b.stateBytes.Store(bytes)
}

// serveState answers at control.StatePath, from between two of the task's calls.
func (w *worker) serveState(out http.ResponseWriter, r *http.Request) {
	id, _ := strconv.Atoi(r.PathValue("task")) // 0 is no task
	key, err := hex.DecodeString(r.URL.Query().Get("key"))
	t := w.current.Load().task(id)
	if err != nil || t == nil || !t.executor.component.Declared.Stateful {
		http.Error(out, "the task is not open in this worker", http.StatusServiceUnavailable)
		return
	}
	b, values, done := t.executor.role.(*bolt), control.Values{}, make(chan error, 1)
	select {
	case b.visits <- func() { done <- guard(func() error { return t.store.Find(key, values.Add) }) }:
		b.interrupted.Store(true)
		b.in.bell.Ring()
	default:
		done <- errors.New("too many reads are waiting for the task")
	}
	select {
	case err = <-done:
	case <-b.ctx.Done():
		err = errors.New("the task is being made anew")
	case <-time.After(visitLimit):
		err = fmt.Errorf("the task has been in one call, or has waited for a bolt downstream, for %v", visitLimit)
	}
	if err != nil {
		http.Error(out, err.Error(), http.StatusServiceUnavailable)
		return
	}
	_ = json.NewEncoder(out).Encode(values) // the caller sees a short answer
}

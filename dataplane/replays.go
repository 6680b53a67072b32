package dataplane

import (
	"fmt"
	"slices"

	"github.com/galestream/gale/dataplane/frame"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/wire"
)

// replays emits a component's dead letters again, in a topology with checkpoints. Its first executor does a whole
// batch between two barriers, so the checkpoint that has their effects also removes them from the store.
type replays struct {
	executor *executor
	fetching job[[]control.Letter]
	current  control.LetterBatch
	// done holds the batches that have been emitted but are still in the orders, and fresh those since the last barrier.
	done, fresh []string
}

// follow moves the replay that the orders ask for one step on, and reports whether there is more to do.
func (r *replays) follow(orders *control.Orders) (busy bool) {
	e := r.executor
	if len(orders.Replays) == 0 && !r.fetching.running() || e.ID != e.component.executors[0].ID {
		return false
	}
	if letters, ok := r.fetching.result(); ok && e.ctx.Err() == nil {
		for _, l := range letters {
			if err := r.emit(l); err != nil {
				e.tasks[0].Report(errUnreplayable(err))
				break
			}
		}
		r.done, r.fresh = append(r.done, r.current.Blob), append(r.fresh, r.current.Blob)
	}
	if r.fetching.running() {
		return true
	}
	r.done = slices.DeleteFunc(r.done, func(blob string) bool {
		return !slices.ContainsFunc(orders.Replays, func(b control.LetterBatch) bool { return b.Blob == blob })
	})
	for _, batch := range orders.Replays {
		if batch.Source == e.Component && !slices.Contains(r.done, batch.Blob) && orders.Mode == control.Run {
			r.current = batch
			r.fetching.start(e.run, e.in.bell, func() []control.Letter { return e.fetchLetters(batch) })
			return true
		}
	}
	return false
}

func (e *executor) fetchLetters(batch control.LetterBatch) []control.Letter {
	fetched, err := e.run.worker.Cluster.Letters(e.ctx, batch)
	if err != nil {
		<-e.ctx.Done() // The executor, or the whole worker, is about to stop.
	}
	return fetched
}

// streamOf returns the index of the stream that a letter is to be emitted on.
func (e *executor) streamOf(l control.Letter) (int, error) {
	i := e.component.StreamIndex(l.Stream)
	if i < 0 || !slices.Equal(l.Fields, e.streams[i].Fields) || !wire.Holds(l.Values, len(l.Fields)) {
		return 0, fmt.Errorf("it has the fields %q on stream %q, which %s no longer declares", l.Fields, l.Stream, e.Component)
	}
	return i, nil
}

func errUnreplayable(err error) error {
	return topology.Fatal(fmt.Errorf("cannot replay a dead letter, which stays stored: %w", err))
}

func (r *replays) emit(l control.Letter) error {
	e := r.executor
	i, err := e.streamOf(l)
	if err != nil {
		return err
	}
	s := &e.streams[i]
	tuple := emit{stream: s, source: frame.NewSource(e.FirstTask, i), fixed: l.To != ""}
	to := slices.IndexFunc(s.subscriptions, func(sub subscription) bool { return sub.bolt == l.To })
	if !tuple.fixed {
		tuple.chosen, err = s.choose(e.FirstTask, 0, l.Values)
	} else if to < 0 {
		err = fmt.Errorf("it is for %s, which no longer reads stream %q of %s", l.To, l.Stream, e.Component)
	}
	if err != nil {
		return err
	}
	e.out.mu.Lock()
	defer e.out.mu.Unlock()
	if tuple.fixed {
		sub := &s.subscriptions[to]
		index := l.Index % len(sub.targets)
		if sub.picker != nil {
			index = sub.picker.Pick(l.Values)
		}
		tuple.chosen = make(choices, len(s.subscriptions))
		tuple.chosen[to] = []int{index}
	}
	tuple.send(e.out, l.Values)
	e.out.awaitRoom()
	return nil
}

func (r *replays) take() (blobs []string) {
	blobs, r.fresh = r.fresh, nil
	return blobs
}

package dataplane

import (
	"slices"
	"time"

	"github.com/galestream/gale/dataplane/internal/frame"
	"github.com/galestream/gale/internal/control"
)

const (
	// replayTurn is how long an executor emits letters before it sees to its other work, barriers included.
	replayTurn = 10 * time.Millisecond
	// maxKeptBytes bounds the letters that cannot be replayed and wait for a checkpoint to store them again.
	maxKeptBytes = 16 << 20
)

// replays emits a component's dead letters again, in a topology with checkpoints. Its first executor does that. The
// checkpoint that has the effects of some letters also removes them from the store.
type replays struct {
	executor *executor
	queue    replayQueue
	// current is the batch being emitted, of which unsent is left.
	current *replayBatch
	unsent  []control.Letter
	// news is since the last barrier.
	news replayNews
	// keptBytes is the size of the letters in that and in earlier news, until the checkpoint keptUntil is committed.
	keptBytes int
	keptUntil uint64
}

// replayNews is what replays add to a checkpoint.
type replayNews struct {
	progress []control.Replayed
	// finished names the batches that are over, and kept has their letters that could not be emitted.
	finished []string
	kept     []letter
	// unsettled counts the replayed tuples that a bolt holds or retries at the barrier.
	unsettled int
}

// follow moves the replay that the orders ask for one step on, and reports whether there is more to do.
func (r *replays) follow(orders *control.Orders) (busy bool) {
	e := r.executor
	if !r.queue.concerns(e, orders) {
		return false
	}
	if r.current != nil && !r.queue.wanted(r.current) {
		r.current, r.unsent = nil, nil
	}
	if orders.Mode != control.Run {
		return false
	}
	if r.current == nil {
		r.current = r.queue.next(e)
		if r.current == nil {
			return r.queue.busy()
		}
		r.unsent = r.current.letters
	}
	if r.roomToKeep() && !e.out.overdrawn() {
		r.emitSome()
		e.in.bell.Ring()
	}
	return true
}

func (r *replays) roomToKeep() bool {
	c := r.executor.run.checkpoints
	if len(r.news.kept) == 0 && c.committed.Load() >= r.keptUntil {
		r.keptBytes = 0
	}
	if r.keptBytes >= maxKeptBytes && len(r.news.kept) > 0 {
		c.hurry()
	}
	return r.keptBytes < maxKeptBytes
}

// emitSome takes a turn. It does the whole batch if the cluster cannot remove part of one.
func (r *replays) emitSome() {
	e, b := r.executor, r.current
	progress := control.Replayed{Blob: b.blob}
	for start := time.Now(); len(r.unsent) > 0 && e.ctx.Err() == nil && (b.round == 0 || time.Since(start) < replayTurn && !e.out.overdrawn()); {
		l := r.unsent[0]
		r.unsent = r.unsent[1:]
		if err := r.emit(l, b.round); err != nil {
			l = keptLetter(l, err, time.Now())
			r.news.kept = append(r.news.kept, letter{l, e.Component, b.round})
			r.keptBytes += l.Size()
			progress.Note(l)
		}
	}
	progress.Left = len(r.unsent)
	if b.round != 0 {
		r.news.progress = append(r.news.progress, progress)
	}
	if len(r.unsent) == 0 {
		r.news.finished = append(r.news.finished, b.blob)
		r.current = nil
	}
}

func (r *replays) emit(l control.Letter, round uint32) error {
	e := r.executor
	i, values, err := e.fit(l)
	if err != nil {
		return err
	}
	s := &e.streams[i]
	tuple := emit{stream: s, source: frame.NewSource(e.FirstTask, i), fixed: l.To != ""}
	if !tuple.fixed {
		tuple.chosen, err = s.choose(e.FirstTask, 0, values)
		if err != nil {
			return err
		}
	}
	e.out.mu.Lock()
	defer e.out.mu.Unlock()
	if tuple.fixed {
		to := slices.IndexFunc(s.subscriptions, func(sub subscription) bool { return sub.bolt == l.To })
		sub := &s.subscriptions[to]
		index := l.Index % len(sub.targets)
		if sub.picker != nil {
			index = sub.picker.Pick(values)
		}
		tuple.chosen = make(choices, len(s.subscriptions))
		tuple.chosen[to] = []int{index}
	}
	// It has a frame of its own, by which its bolt knows it.
	for _, ch := range e.out.channels {
		e.out.seal(ch)
		ch.batch.MarkReplay(max(round, 1))
	}
	tuple.send(e.out, values)
	for _, ch := range e.out.channels {
		e.out.seal(ch)
		ch.batch.Reset()
	}
	e.out.awaitRoom()
	return nil
}

// take is called at a barrier.
func (r *replays) take() replayNews {
	news := r.news
	r.news = replayNews{}
	if len(news.kept) > 0 {
		r.keptUntil = r.executor.captured.Load() + 1
	}
	return news
}

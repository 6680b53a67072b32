package dataplane

import (
	"slices"
	"time"

	"github.com/galestream/gale/ack"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/host"
)

// No further batch is fetched while the open ones have so many letters, or so many bytes.
const (
	maxOpenLetters = 1 << 17
	maxOpenBytes   = 32 << 20
)

// trackedReplays emits a spout's dead letters again, in a topology with ackers. Several batches are open at
// once, so a letter that fails again holds up no other.
type trackedReplays struct {
	spout *spout
	queue replayQueue
	// open is oldest first, and only the last can have letters that are not yet sent.
	open []*trackedBatch

	// saving records that the letters of one batch, up to some place, are over.
	saving    job[error]
	saved     *trackedBatch
	savedUpTo int
	// nextPart spaces out the saves of parts of batches, and retryAt all saves after a refusal.
	nextPart, retryAt time.Time
}

// trackedBatch is one batch on its way through the topology again.
type trackedBatch struct {
	*replayBatch
	bytes    int
	outcomes []outcome
	// The letters before removed have left the store, those before over have an outcome, and those before sent have been emitted.
	removed, over, sent int
}

type outcome uint8

const (
	undecided outcome = iota
	processed
	// returned: it goes back to the store.
	returned
)

// replayed is the message id of a letter.
type replayed struct {
	batch *trackedBatch
	index int
}

func isReplayed(r *ack.Record) bool {
	_, is := r.ID.(replayed)
	return is
}

func (id replayed) decide(o outcome) {
	b := id.batch
	b.outcomes[id.index] = o
	for b.over < b.sent && b.outcomes[b.over] != undecided {
		b.over++
	}
}

// failed finishes a replayed record that is dead again. Its letter keeps the fields that it was stored with.
func (p *trackedReplays) failed(r *ack.Record) {
	id := r.ID.(replayed)
	l := &id.batch.letters[id.index]
	l.Time, l.Bolt, l.Error, l.Attempts, l.NotReplayed = p.spout.now.UTC(), r.Last.Component, r.Last.Error, r.Attempts, ""
	id.decide(returned)
	p.spout.ledger.Release(r)
}

// discarded reports whether a record is a letter that is to be tried no more.
func (p *trackedReplays) discarded(r *ack.Record) bool {
	id, is := r.ID.(replayed)
	return is && !p.queue.wanted(id.batch.replayBatch)
}

// follow takes the orders, and opens the next batch if there is room.
func (p *trackedReplays) follow(orders *control.Orders) {
	if !p.queue.concerns(p.spout.executor, orders) {
		return
	}
	p.open = slices.DeleteFunc(p.open, func(b *trackedBatch) bool { return !p.queue.wanted(b.replayBatch) })
	if p.wantsRoom() || orders.Mode != control.Run || p.full() {
		return
	}
	if fetched := p.queue.next(p.spout.executor); fetched != nil {
		b := &trackedBatch{replayBatch: fetched, outcomes: make([]outcome, len(fetched.letters))}
		for _, l := range b.letters {
			b.bytes += l.Size()
		}
		p.open = append(p.open, b)
	}
}

func (p *trackedReplays) full() bool {
	letters, bytes := 0, 0
	for _, b := range p.open {
		letters += len(b.letters)
		bytes += b.bytes
	}
	return letters >= maxOpenLetters || bytes >= maxOpenBytes
}

// busy reports whether there is more to do, now or when the spouts are activated.
func (p *trackedReplays) busy() bool { return len(p.open) > 0 || p.queue.busy() }

func (p *trackedReplays) wantsRoom() bool {
	n := len(p.open)
	return n > 0 && p.open[n-1].sent < len(p.open[n-1].letters)
}

// emit sends letters while there is room, and reports whether it got on.
func (p *trackedReplays) emit() (progressed bool) {
	s := p.spout
	for p.wantsRoom() && s.room() {
		b := p.open[len(p.open)-1]
		id := replayed{b, b.sent}
		b.sent++
		if err := p.send(id); err != nil {
			b.letters[id.index] = keptLetter(b.letters[id.index], err, s.now)
			id.decide(returned)
		}
		progressed = true
	}
	return progressed
}

func (p *trackedReplays) send(id replayed) error {
	t, l := p.spout.spouts[0], id.batch.letters[id.index]
	stream, values, err := p.spout.fit(l)
	if err != nil {
		return err
	}
	route := host.Route{Stream: int16(stream)}
	if tasks := t.Tasks(l.To); len(tasks) > 0 {
		route.Task = int16(tasks[l.Index%len(tasks)])
	}
	return t.emit(route, id, values, nil)
}

// unsaved reports whether the cluster has yet to hear of letters that are over.
func (p *trackedReplays) unsaved() bool {
	return p.saving.running() || slices.ContainsFunc(p.open, (*trackedBatch).hasNews)
}

func (b *trackedBatch) hasNews() bool { return b.finished() || b.round != 0 && b.over > b.removed }

func (b *trackedBatch) finished() bool { return b.over == len(b.letters) }

// save tells the cluster of the letters that are over, and returns when it is next due.
func (p *trackedReplays) save() time.Time {
	s := p.spout
	if err, ok := p.saving.result(); ok && s.ctx.Err() == nil {
		p.noteSaved(err)
	}
	if p.saving.running() || !p.unsaved() {
		return time.Time{}
	}
	due, i := p.retryAt, slices.IndexFunc(p.open, (*trackedBatch).finished)
	if i < 0 {
		i = slices.IndexFunc(p.open, (*trackedBatch).hasNews)
		if due.Before(p.nextPart) {
			due = p.nextPart
		}
	}
	if s.now.Before(due) {
		return due
	}
	p.saved, p.nextPart = p.open[i], s.now.Add(buryEvery)
	var requests []control.Request
	requests, p.savedUpTo = p.saved.news(s.run.epoch, s.Component)
	p.saving.start(s.run, s.in.bell, func() error {
		for _, request := range requests {
			if _, err := s.run.commit(s.ctx, request); err != nil {
				return err
			}
		}
		return nil
	})
	return time.Time{}
}

func (p *trackedReplays) noteSaved(err error) {
	s, b := p.spout, p.saved
	p.saved = nil
	if err != nil {
		s.spouts[0].Report(err)
		p.retryAt = s.now.Add(buryRetry)
		return
	}
	b.removed = p.savedUpTo
	if b.removed == len(b.letters) {
		p.open = slices.DeleteFunc(p.open, func(other *trackedBatch) bool { return other == b })
		s.in.bell.Ring() // There may be room for another batch now.
	}
}

// news returns the requests that remove some letters from the store, and put back those of them that were returned.
// That is one change, unless the cluster has no rounds.
func (b *trackedBatch) news(epoch uint32, source string) (requests []control.Request, upTo int) {
	progress := &control.Replayed{Blob: b.blob}
	bury := &control.Bury{Epoch: epoch, Batch: control.LetterBatch{Source: source}}
	size := 0
	for upTo = b.removed; upTo < b.over && size <= control.BatchBytes; upTo++ {
		if l := b.letters[upTo]; b.outcomes[upTo] == returned {
			bury.Letters = append(bury.Letters, l)
			size += l.Size()
			progress.Note(l)
		}
	}
	progress.Left = len(b.letters) - upTo
	if len(bury.Letters) > 0 {
		requests = append(requests, control.Request{Bury: bury})
	}
	switch {
	case b.round != 0 && len(bury.Letters) > 0:
		bury.Replaces = progress
	case b.round != 0 || progress.Left == 0:
		requests = append(requests, control.Request{Replayed: progress})
	}
	return requests, upTo
}

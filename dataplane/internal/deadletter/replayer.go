package deadletter

import (
	"context"
	"slices"
	"time"

	"github.com/galestream/gale/ack"
	"github.com/galestream/gale/dataplane/internal/epoch"
	"github.com/galestream/gale/dataplane/internal/plan"
	"github.com/galestream/gale/dataplane/internal/system"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/task"
	"github.com/galestream/gale/internal/watch"
	"github.com/galestream/gale/topology"
)

// No further batch is fetched while the open ones have so many letters, or so many bytes.
const (
	maxOpenLetters = 1 << 17
	maxOpenBytes   = 32 << 20
)

// Replayer takes one executor through the batches of dead letters that the orders give its component to replay.
// Only a component's first executor gets any.
//
// A letter is fetched, sent, settled, and then reported to the cluster, which removes it from the store. Several
// batches are open at once, so a letter that is slow to settle holds up no other.
type Replayer struct {
	ctx   context.Context
	epoch *epoch.Epoch
	// source is the executor's component, and first says that the executor is its first.
	source    *plan.Component
	first     bool
	bell      watch.Bell
	eventTime *task.EventTime

	orders *control.Orders
	// fetched has the component's batches in the orders, and says which have been fetched or are being.
	fetched map[string]bool
	// waiting has the others, oldest first.
	waiting  []control.LetterBatch
	fetching epoch.Job[*batch]
	// open is oldest first, and only the last can have letters that are not yet sent. A batch stays until the
	// orders no longer have it.
	open []*batch
}

// batch is the letters that were left in a stored batch when it was fetched.
type batch struct {
	blob    string
	letters []control.Letter
	bytes   int
	// round is as in control.Orders.
	round    uint32
	outcomes []outcome
	// These count letters from the start. closed says that the end of the batch has been reported.
	sent, settled, reported int
	closed                  bool
}

type outcome uint8

const (
	unsettled outcome = iota
	processed
	// returned letters go back to the store.
	returned
)

// NewReplayer returns that of an executor, whose bell it rings when a batch has been fetched.
func NewReplayer(ctx context.Context, e *epoch.Epoch, executor topology.Executor, bell watch.Bell) *Replayer {
	source := e.ComponentOf[executor.ID]
	return &Replayer{
		ctx: ctx, epoch: e, source: source, first: executor.ID == source.Executors[0].ID, bell: bell,
		eventTime: task.NewEventTime(source.Component, time.Now),
	}
}

// Follow takes the latest orders, and opens the next batch if there is room.
func (r *Replayer) Follow(orders *control.Orders) {
	if !r.first || len(orders.Replays) == 0 && r.orders == nil {
		return
	}
	if orders != r.orders {
		r.list(orders)
	}
	if orders.Mode != control.Run || r.HasNext() || r.Full() {
		return
	}
	if b, ok := r.fetching.Result(); ok && r.ctx.Err() == nil && r.fetched[b.blob] {
		r.open = append(r.open, b)
		r.bell.Ring()
	} else if !r.fetching.Running() && len(r.waiting) > 0 {
		r.fetchNext()
	}
}

func (r *Replayer) list(orders *control.Orders) {
	before := r.fetched
	r.orders, r.fetched, r.waiting = orders, map[string]bool{}, nil
	for _, stored := range orders.Replays {
		if stored.Source != r.source.ID {
			continue
		}
		r.fetched[stored.Blob] = before[stored.Blob]
		if !before[stored.Blob] {
			r.waiting = append(r.waiting, stored)
		}
	}
	r.open = slices.DeleteFunc(r.open, func(b *batch) bool { return !r.fetched[b.blob] })
}

func (r *Replayer) fetchNext() {
	stored, round := r.waiting[0], r.orders.ReplayRound
	r.waiting = r.waiting[1:]
	r.fetched[stored.Blob] = true
	r.fetching.Start(r.epoch, r.bell, func() *batch {
		letters, err := r.epoch.Cluster.Letters(r.ctx, stored)
		if err != nil {
			system.Await(r.ctx, r.epoch.System, nil) // The executor, or the whole worker, is about to stop.
		}
		b := &batch{blob: stored.Blob, letters: letters, round: round, outcomes: make([]outcome, len(letters))}
		for _, l := range letters {
			b.bytes += l.Size()
		}
		return b
	})
}

// Full reports whether the next batch has to wait for the cluster to remove some that are open.
func (r *Replayer) Full() bool {
	letters, bytes := 0, 0
	for _, b := range r.open {
		letters += len(b.letters)
		bytes += b.bytes
	}
	return letters >= maxOpenLetters || bytes >= maxOpenBytes
}

// HasNext reports whether a letter is ready to be sent.
func (r *Replayer) HasNext() bool {
	n := len(r.open)
	return n > 0 && r.open[n-1].sent < len(r.open[n-1].letters)
}

// MayStop reports whether the cluster could record the replay as it stands. One that is being upgraded can
// remove only whole batches.
func (r *Replayer) MayStop() bool { return !r.HasNext() || r.open[len(r.open)-1].round != 0 }

// Unsent reports whether any letter is still to be sent, now or later.
func (r *Replayer) Unsent() bool { return r.HasNext() || len(r.waiting) > 0 || r.fetching.Running() }

// Unreported reports whether any letter is still to be sent, settled or reported.
func (r *Replayer) Unreported() bool {
	return r.Unsent() || slices.ContainsFunc(r.open, func(b *batch) bool { return !b.closed })
}

// Tuple is a letter that is ready to be emitted.
type Tuple struct {
	Ticket
	Stream int
	Values []byte
	// To and Index are as in control.Letter.
	To    string
	Index int
	Round uint32
}

// SendNext passes the next letter to send, which must settle its ticket, at once or later, or else return an error.
// A letter that cannot be sent, as when an update has removed its stream, goes back to the store with the reason.
func (r *Replayer) SendNext(now time.Time, send func(Tuple) error) {
	b := r.open[len(r.open)-1]
	ticket, l := Ticket{b, b.sent}, &b.letters[b.sent]
	b.sent++
	stream, values, err := streamOf(r.epoch.Plan, r.source, *l)
	if err == nil { // the letter may be older than the settings that read its time
		values, err = r.eventTime.Read(new([]byte), stream, values)
	}
	if err == nil {
		err = send(Tuple{ticket, stream, values, l.To, l.Index, b.round})
	}
	if err != nil {
		// The new time makes it a new blob.
		l.Time, l.NotReplayed = now.UTC(), task.Message(err)
		ticket.settle(returned)
	}
}

// Ticket stands for a letter that has been sent. It is comparable.
type Ticket struct {
	batch *batch
	index int
}

// Done settles a letter that has been processed.
func (t Ticket) Done() { t.settle(processed) }

// Failed settles a letter whose record is dead again. It keeps the fields that it was stored with.
func (t Ticket) Failed(r *ack.Record, now time.Time) {
	l := &t.batch.letters[t.index]
	l.Time, l.NotReplayed = now.UTC(), ""
	l.Bolt, l.Error, l.Attempts = r.Last.Component, r.Last.Error, r.Attempts
	t.settle(returned)
}

func (t Ticket) settle(o outcome) {
	b := t.batch
	b.outcomes[t.index] = o
	for b.settled < b.sent && b.outcomes[b.settled] != unsettled {
		b.settled++
	}
}

// Discarded reports whether a letter is to be tried no more.
func (r *Replayer) Discarded(t Ticket) bool { return !r.fetched[t.batch.blob] }

// Progress says that some letters at the start of a batch are settled.
type Progress struct {
	control.Replayed
	Round uint32
	// Returned has those of them that go back to the store. They fit one batch.
	Returned []control.Letter
}

// HasProgress reports whether there is any that has not been taken.
func (r *Replayer) HasProgress() bool { return slices.ContainsFunc(r.open, (*batch).hasProgress) }

func (b *batch) finished() bool { return !b.closed && b.settled == len(b.letters) }

func (b *batch) hasProgress() bool { return b.finished() || b.round != 0 && b.settled > b.reported }

// TakeProgress returns some that the cluster must now be told of, if there is any. It prefers a batch that is all
// settled, and takes part of one only if partial is set.
func (r *Replayer) TakeProgress(partial bool) (p Progress, ok bool) {
	i := slices.IndexFunc(r.open, (*batch).finished)
	if i < 0 && partial {
		i = slices.IndexFunc(r.open, (*batch).hasProgress)
	}
	if i < 0 {
		return p, false
	}
	b := r.open[i]
	for size := 0; b.reported < b.settled && size <= control.BatchBytes; b.reported++ {
		if l := b.letters[b.reported]; b.outcomes[b.reported] == returned {
			p.Returned = append(p.Returned, l)
			p.Note(l)
			size += l.Size()
		}
	}
	p.Blob, p.Left, p.Round = b.blob, len(b.letters)-b.reported, b.round
	b.closed = p.Left == 0
	return p, true
}

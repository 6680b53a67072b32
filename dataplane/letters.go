package dataplane

import (
	"slices"
	"time"

	"github.com/galestream/gale/ack"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/topology/host"
)

const (
	// buryEvery spaces out the batches of dead letters, each of which is a blob and a Raft entry.
	buryEvery = 250 * time.Millisecond
	// buryRetry is the pause after the cluster has refused a batch.
	buryRetry = 5 * time.Second
	// A batch ends with the letter that takes it past batchBytes.
	batchBytes = 2 << 20
)

// letters stores a spout executor's dead records, and replays stored ones.
type letters struct {
	spout *spout
	// dead holds the records that are still in the ledger. The first few are being stored.
	dead     []*ack.Record
	storing  int
	burying  job[error]
	nextBury time.Time

	// current is the batch being replayed. fetching loads it, and closing removes it from the store.
	current  *replay
	fetching job[[]control.Letter]
	closing  job[error]
	// done holds the batches that have been replayed but are still in the orders.
	done []string
}

// replay is one batch on its way through the topology again. It serves as its tuples' message id.
type replay struct {
	batch      control.LetterBatch
	unsent     []control.Letter
	unfinished int
}

func (l *letters) init(s *spout) { l.spout = s }

func (l *letters) add(r *ack.Record) { l.dead = append(l.dead, r) }

// bury starts storing the next batch, and returns when it is next due.
func (l *letters) bury() time.Time {
	s := l.spout
	if len(l.dead) == 0 || l.burying.running() {
		return time.Time{}
	}
	if s.now.Before(l.nextBury) {
		return l.nextBury
	}
	bury := &control.Bury{Epoch: s.run.epoch, Batch: control.LetterBatch{Source: s.Component}}
	size, kind := 0, isRejected(l.dead[0])
	for i, r := range l.dead {
		if isRejected(r) != kind {
			continue
		}
		n := len(bury.Letters)
		l.dead[i], l.dead[n] = l.dead[n], r
		bury.Letters = append(bury.Letters, l.letterOf(r))
		if size += bury.Letters[n].Size(); size > batchBytes {
			break
		}
	}
	// Waiting would not make a full batch any fuller.
	if l.storing = len(bury.Letters); size <= batchBytes {
		l.nextBury = s.now.Add(buryEvery)
	}
	l.burying.start(s.run, s.in.bell, func() error {
		_, err := s.run.commit(s.ctx, control.Request{Bury: bury})
		return err
	})
	return time.Time{}
}

func (l *letters) letterOf(r *ack.Record) control.Letter {
	s := l.spout
	if isRejected(r) {
		return rejectedLetter(r.Values, s.now)
	}
	stream := &s.streams[r.Stream]
	letter := control.Letter{
		Time: s.now.UTC(), Stream: stream.Name, Fields: stream.Fields, Values: r.Values,
		Bolt: r.Last.Component, Error: r.Last.Error, Attempts: r.Attempts,
	}
	for _, sub := range stream.subscriptions {
		if index := int(r.Direct) - sub.firstTask; index >= 0 && index < len(sub.targets) {
			letter.To, letter.Index = sub.bolt, index
		}
	}
	return letter
}

// collect finishes the records of a batch that is now on a majority.
func (l *letters) collect() {
	s := l.spout
	err, ok := l.burying.result()
	if !ok || s.ctx.Err() != nil {
		return
	}
	if err != nil {
		s.spouts[0].Report(err)
		l.nextBury = s.now.Add(buryRetry)
		return
	}
	for _, r := range l.dead[:l.storing] {
		s.ledger.Release(r)
		s.finished(s.spouts[r.Task], r.ID)
	}
	l.dead = slices.Delete(l.dead, 0, l.storing)
}

// follow moves the replay that the orders ask for one step on. The first executor of a spout does it.
func (l *letters) follow(orders *control.Orders) {
	s := l.spout
	if l.current == nil && len(orders.Replays) == 0 || s.ID != s.component.executors[0].ID {
		return
	}
	if r := l.current; r != nil {
		if fetched, ok := l.fetching.result(); ok {
			r.unsent = fetched
		}
		if _, ok := l.closing.result(); ok {
			l.current, l.done = nil, append(l.done, r.batch.Blob)
		} else if len(r.unsent) == 0 && r.unfinished == 0 && !l.fetching.running() && !l.closing.running() && s.ctx.Err() == nil && !s.broken {
			l.closing.start(s.run, s.in.bell, func() error {
				_, err := s.run.commit(s.ctx, control.Request{Replayed: &control.Replayed{Blob: r.batch.Blob}})
				return err
			})
		}
	}
	if l.current != nil {
		return
	}
	l.done = slices.DeleteFunc(l.done, func(blob string) bool {
		return !slices.ContainsFunc(orders.Replays, func(b control.LetterBatch) bool { return b.Blob == blob })
	})
	for _, batch := range orders.Replays {
		if batch.Source == s.Component && !slices.Contains(l.done, batch.Blob) {
			l.current = &replay{batch: batch}
			l.fetching.start(s.run, s.in.bell, func() []control.Letter { return s.fetchLetters(batch) })
			return
		}
	}
}

func (l *letters) replaying() bool { return l.current != nil }

func (l *letters) wantsRoom() bool { return l.current != nil && len(l.current.unsent) > 0 }

// replay emits letters while there is room, and reports whether it emitted any.
func (l *letters) replay() (emitted bool) {
	s, t := l.spout, l.spout.spouts[0]
	for l.wantsRoom() && s.room() {
		r := l.current
		letter := r.unsent[0]
		stream, err := s.streamOf(letter)
		if err == nil {
			route := host.Route{Stream: int16(stream)}
			if tasks := t.Tasks(letter.To); len(tasks) > 0 {
				route.Task = int16(tasks[letter.Index%len(tasks)])
			}
			r.unfinished++
			err = t.emit(route, r, letter.Values, nil)
		}
		if err != nil {
			t.Report(errUnreplayable(err))
			s.broken = true
			break
		}
		r.unsent, emitted = r.unsent[1:], true
	}
	return emitted
}

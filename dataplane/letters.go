package dataplane

import (
	"slices"
	"time"

	"github.com/galestream/gale/ack"
	"github.com/galestream/gale/internal/control"
)

const (
	// buryEvery spaces out the batches of dead letters, each of which is a blob and a Raft entry.
	buryEvery = 250 * time.Millisecond
	// buryRetry is the pause after the cluster has refused a batch.
	buryRetry = 5 * time.Second
)

// letters stores a spout executor's dead records.
type letters struct {
	spout *spout
	// dead holds the records that are still in the ledger. The first few are being stored.
	dead     []*ack.Record
	storing  int
	burying  job[error]
	nextBury time.Time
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
		size += bury.Letters[n].Size()
		if size > control.BatchBytes {
			break
		}
	}
	// Waiting would not make a full batch any fuller.
	l.storing = len(bury.Letters)
	if size <= control.BatchBytes {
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

package dataplane

import (
	"fmt"
	"maps"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/topology"
)

// markEvery is how often spouts are asked for their positions.
const markEvery = time.Second

// positions stores, for a spout executor, the places up to which everything is acked.
type positions struct {
	spout *spout
	// stored fetches what earlier tasks left.
	stored func() map[string]string
	// newer has, by split, what has been stored since.
	newer sync.Map

	nextMark time.Time
	// marked is the number of emits at the last mark.
	marked uint64
	// sent holds the positions that have been stored or are on their way, and unsent the newer ones.
	sent, unsent map[string]string
	saving       job[error]
}

func (p *positions) init(s *spout) {
	p.spout, p.sent, p.unsent = s, map[string]string{}, map[string]string{}
	p.stored = sync.OnceValue(func() map[string]string {
		// An error means that the executor is stopping, so the answer no longer matters.
		reply, _ := s.run.commit(s.ctx, control.Request{Resume: &control.Resume{Component: s.Component}})
		return reply.Positions
	})
}

// keep marks and stores positions, at once if the spout is at rest. It returns when it is next due.
func (p *positions) keep(atRest bool) (due time.Time) {
	s := p.spout
	if _, resumes := s.spouts[0].code.(topology.Resumer); !resumes || s.broken {
		return due
	}
	if err, ok := p.saving.result(); ok && s.ctx.Err() == nil {
		s.spouts[0].Report(err)
	}
	p.collect()
	var emits uint64
	for _, t := range s.spouts {
		emits += t.emits
	}
	if emits != p.marked {
		due = p.nextMark
		if atRest || !s.now.Before(due) {
			p.marked, p.nextMark, due = emits, s.now.Add(markEvery), time.Time{}
			s.ledger.Mark(p.ask())
			p.collect()
		}
	}
	if len(p.unsent) > 0 && !p.saving.running() {
		save := &control.Save{Epoch: s.run.epoch, Component: s.Component, Positions: p.unsent}
		maps.Copy(p.sent, p.unsent)
		p.unsent = map[string]string{}
		p.saving.start(s.run, s.in.bell, func() error {
			_, err := s.run.commit(s.ctx, control.Request{Save: save})
			if err == nil {
				p.noteStored(save.Positions)
			}
			return err
		})
	}
	return due
}

func (p *positions) ask() map[string]string {
	all := map[string]string{}
	for _, t := range p.spout.spouts {
		resumer, ok := t.code.(topology.Resumer)
		if !ok {
			continue
		}
		err := guard(func() error {
			maps.Copy(all, resumer.Positions())
			return nil
		})
		// With older positions, a checkpoint would have the records since then counted again.
		t.Report(err)
		if err != nil && p.spout.receipts != nil {
			p.spout.run.rollBack(fmt.Sprintf("%s could not give its positions: %s", t.Component(), message(err)), blameFor(err))
		}
	}
	for split, position := range all {
		if !utf8.ValidString(split) || !utf8.ValidString(position) {
			p.spout.spouts[0].Report(topology.Fatal(fmt.Errorf("the position %.80q of split %.80q is not UTF-8 text", position, split)))
			return nil
		}
	}
	return all
}

func (p *positions) collect() {
	for split, position := range p.spout.ledger.Safe() {
		if old, ok := p.sent[split]; !ok || old != position {
			p.unsent[split] = position
		}
	}
}

func (p *positions) noteStored(positions map[string]string) {
	for split, position := range positions {
		p.newer.Store(split, position)
	}
}

// last returns the last stored position of a split. Any goroutine may call it.
func (p *positions) last(split string) (string, bool) {
	if position, ok := p.newer.Load(split); ok {
		return position.(string), true
	}
	position, ok := p.stored()[split]
	return position, ok
}

func (p *positions) saved() bool { return len(p.unsent) == 0 && !p.saving.running() }

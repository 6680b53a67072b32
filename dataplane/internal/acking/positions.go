package acking

import (
	"maps"
	"time"

	"github.com/galestream/gale/dataplane/internal/epoch"
	"github.com/galestream/gale/dataplane/internal/system"
	"github.com/galestream/gale/internal/control"
)

// askEvery is how often spouts are asked for their positions.
const askEvery = time.Second

// positions stores the places in a spout executor's input up to which everything is acked.
type positions struct {
	nextAsk time.Time
	// askedAt is the number of records when the tasks were last asked.
	askedAt uint64
	// sent holds the positions that have been stored or are on their way, and unsent the newer ones.
	sent, unsent map[string]string
	saving       epoch.Job[error]
}

func (p *positions) saved() bool { return len(p.unsent) == 0 && !p.saving.Running() }

// savePositions asks for positions, at once if the spout has ended, and stores those that have become safe. It
// returns when it is next due.
func (s *spout) savePositions(ended bool) (due time.Time) {
	p := &s.positions
	// After a mistake or a stop, the spout may have gone past records that were never sent.
	if s.Tasks[0].Resumer == nil || s.Broken || s.Ctx.Err() != nil {
		return system.Never
	}
	s.outcome(&p.saving)
	p.note(s.ledger.Safe())
	var records uint64
	for _, t := range s.Tasks {
		records += t.Records
	}
	if records != p.askedAt && (ended || !s.Now.Before(p.nextAsk)) {
		p.askedAt = records
		p.nextAsk = s.Now.Add(askEvery)
		// Positions that are missing now come with the next.
		positions, _ := s.AskPositions()
		s.ledger.Mark(positions)
		p.note(s.ledger.Safe())
	}
	if len(p.unsent) > 0 && !p.saving.Running() {
		save := &control.Save{Epoch: s.Epoch.Number, Component: s.Component.ID, Positions: p.unsent}
		maps.Copy(p.sent, p.unsent)
		p.unsent = map[string]string{}
		p.saving.Start(s.Epoch, s.In.Bell, func() error {
			_, err := s.Epoch.Commit(s.Ctx, control.Request{Save: save})
			if err == nil {
				s.NoteStored(save.Positions)
			}
			return err
		})
	}
	if records != p.askedAt {
		return p.nextAsk
	}
	return system.Never
}

// note takes positions that are safe to store.
func (p *positions) note(safe map[string]string) {
	for split, position := range safe {
		if old, ok := p.sent[split]; !ok || old != position {
			p.unsent[split] = position
		}
	}
}

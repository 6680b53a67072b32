package exec

import (
	"cmp"
	"maps"
	"sync"

	"github.com/galestream/gale/internal/control"
)

// positions has the last stored position of each of a spout's splits. It is safe for concurrent use.
type positions struct {
	// stored fetches what earlier tasks left, and newer has, by split, what has been stored since.
	stored func() map[string]string
	newer  sync.Map
}

func (s *Spout) fetchPositions() map[string]string {
	// An error means that the executor is stopping, so the answer no longer matters.
	reply, _ := s.Epoch.Commit(s.Ctx, control.Request{Resume: &control.Resume{Component: s.Component.ID}})
	return reply.Positions
}

func (p *positions) last(split string) (string, bool) {
	if position, ok := p.newer.Load(split); ok {
		return position.(string), true
	}
	position, ok := p.stored()[split]
	return position, ok
}

// NoteStored makes Task.Position give positions that the cluster now has. Any goroutine may call it.
func (s *Spout) NoteStored(positions map[string]string) {
	for split, position := range positions {
		s.positions.newer.Store(split, position)
	}
}

// AskPositions returns those of all the tasks that give theirs, and the error, which has been reported, of one that did not.
func (s *Spout) AskPositions() (all map[string]string, failed error) {
	all = map[string]string{}
	for _, t := range s.Tasks {
		positions, err := t.Positions()
		t.Report(err)
		maps.Copy(all, positions)
		failed = cmp.Or(failed, err)
	}
	return all, failed
}

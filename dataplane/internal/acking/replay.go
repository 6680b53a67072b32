package acking

import (
	"slices"
	"time"

	"github.com/galestream/gale/dataplane/internal/deadletter"
	"github.com/galestream/gale/dataplane/internal/epoch"
	"github.com/galestream/gale/dataplane/internal/system"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/host"
)

// replay emits a spout's dead letters again, as records of its first task. A letter is settled when its tree is.
type replay struct {
	*deadletter.Replayer
	// requests tell the cluster of some progress in the batch that blob names. They are kept until they have
	// succeeded, or the batch has been discarded.
	requests []control.Request
	blob     string
	saving   epoch.Job[error]
	// partAt spaces out the saves of parts of batches, and retryAt all saves after a refusal.
	partAt, retryAt time.Time
}

// unsaved reports whether the cluster has yet to hear of letters that are settled.
func (r *replay) unsaved() bool { return len(r.requests) > 0 || r.HasProgress() }

// replayLetters sends letters while there is room.
func (s *spout) replayLetters(orders *control.Orders) {
	s.replay.Follow(orders)
	for s.replay.HasNext() && orders.Mode == control.Run && !s.Broken && s.Spout.HasRoom() {
		s.replay.SendNext(s.Now, s.sendLetter)
		// The next batch may be opened now.
		s.Again = s.Again || !s.replay.HasNext()
	}
}

func (s *spout) sendLetter(l deadletter.Tuple) error {
	t, route := s.Tasks[0], host.Route{Stream: int16(l.Stream)}
	if tasks := t.Tasks(l.To); len(tasks) > 0 {
		route.Task = int16(tasks[l.Index%len(tasks)])
	}
	if err := t.CheckRoute(route); err != nil {
		return err
	}
	return t.EmitRecord(route, l.Ticket, l.Values, nil)
}

// saveReplay tells the cluster of the letters that are settled, and returns when it is next due.
func (s *spout) saveReplay(orders *control.Orders) time.Time {
	r := &s.replay
	if done, succeeded := s.outcome(&r.saving); succeeded {
		r.requests = nil
	} else if done {
		r.retryAt = s.Now.Add(storeRetry)
	}
	if r.saving.Running() {
		return system.Never
	}
	if len(r.requests) > 0 && !slices.ContainsFunc(orders.Replays, func(b control.LetterBatch) bool { return b.Blob == r.blob }) {
		r.requests = nil
	}
	if !r.unsaved() {
		return system.Never
	}
	if s.Now.Before(r.retryAt) {
		return r.retryAt
	}
	if len(r.requests) == 0 {
		progress, due := r.TakeProgress(!s.Now.Before(r.partAt))
		if !due {
			return r.partAt
		}
		r.requests, r.blob = s.requestsFor(progress), progress.Blob
		r.partAt = s.Now.Add(storeEvery)
	}
	s.commit(&r.saving, r.requests...)
	return system.Never
}

// requestsFor returns those that remove some letters from the store, and put back the ones that were returned.
// That is one change, unless the cluster has no rounds.
func (s *spout) requestsFor(p deadletter.Progress) (requests []control.Request) {
	if len(p.Returned) > 0 {
		requests = append(requests, control.Request{StoreLetters: s.storeRequest(p.Returned)})
	}
	if p.Round != 0 && len(p.Returned) > 0 {
		requests[0].StoreLetters.Replaces = &p.Replayed
	} else if p.Round != 0 || p.Left == 0 {
		requests = append(requests, control.Request{Replayed: &p.Replayed})
	}
	return requests
}

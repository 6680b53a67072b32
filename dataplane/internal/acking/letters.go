package acking

import (
	"slices"
	"time"

	"github.com/galestream/gale/ack"
	"github.com/galestream/gale/dataplane/internal/deadletter"
	"github.com/galestream/gale/dataplane/internal/epoch"
	"github.com/galestream/gale/dataplane/internal/exec"
	"github.com/galestream/gale/dataplane/internal/system"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/host"
)

const (
	// storeEvery spaces out the batches of dead letters, each of which is a blob and a Raft entry.
	storeEvery = 250 * time.Millisecond
	// storeRetry is the pause after the cluster has refused a batch.
	storeRetry = 5 * time.Second
	// noStream is the stream of a record that its spout rejected.
	noStream = -1
)

// letters is a spout executor's dead records. They stay in the ledger until they are stored, so no position passes them.
type letters struct {
	// The first inBatch of dead are being stored.
	dead    []*ack.Record
	inBatch int
	storing epoch.Job[error]
	nextAt  time.Time
}

func (l *letters) add(r *ack.Record) { l.dead = append(l.dead, r) }

// Reject packs the cause with the input, so that the ledger's bound counts both.
func (s *spout) Reject(t *exec.SpoutTask, id any, raw []byte, cause error) error {
	s.letters.add(s.ledger.AddDead(t.Place, noStream, id, deadletter.PackRejected(raw, cause)))
	return nil
}

// storeLetters starts storing the next batch, and returns when it is next due.
func (s *spout) storeLetters() time.Time {
	l := &s.letters
	if len(l.dead) == 0 || l.storing.Running() {
		return system.Never
	}
	if s.Now.Before(l.nextAt) {
		return l.nextAt
	}
	var batch []control.Letter
	size, rejected := 0, l.dead[0].Stream == noStream
	for i := 0; i < len(l.dead) && size <= control.BatchBytes; i++ {
		r, n := l.dead[i], len(batch)
		if (r.Stream == noStream) != rejected {
			continue
		}
		l.dead[i], l.dead[n] = l.dead[n], r
		if rejected {
			batch = append(batch, deadletter.OfRejected(r.Values, s.Now))
		} else {
			batch = append(batch, deadletter.OfRecord(s.Epoch.Plan, s.Component, r, s.Now))
		}
		size += batch[n].Size()
	}
	l.inBatch = len(batch)
	// Waiting would not make a full batch any fuller.
	if size <= control.BatchBytes {
		l.nextAt = s.Now.Add(storeEvery)
	}
	s.commit(&l.storing, control.Request{StoreLetters: s.storeRequest(batch)})
	return system.Never
}

func (s *spout) storeRequest(letters []control.Letter) *control.StoreLetters {
	return &control.StoreLetters{Epoch: s.Epoch.Number, Batch: control.LetterBatch{Source: s.Component.ID}, Letters: letters}
}

// releaseLetters finishes the records of a batch that is now on a majority.
func (s *spout) releaseLetters() {
	l := &s.letters
	done, succeeded := s.outcome(&l.storing)
	if done && !succeeded {
		l.nextAt = s.Now.Add(storeRetry)
	}
	if !succeeded {
		return
	}
	for _, r := range l.dead[:l.inBatch] {
		s.ledger.Release(r)
		s.finished(s.Tasks[r.Task], r.ID)
	}
	l.dead = slices.Delete(l.dead, 0, l.inBatch)
}

// commit makes some requests in the background, one after another, up to the first that fails.
func (s *spout) commit(job *epoch.Job[error], requests ...control.Request) {
	job.Start(s.Epoch, s.In.Bell, func() error {
		for _, request := range requests {
			if _, err := s.Epoch.Commit(s.Ctx, request); err != nil {
				return err
			}
		}
		return nil
	})
}

// outcome says once how a commit went, and reports its error.
func (s *spout) outcome(job *epoch.Job[error]) (done, succeeded bool) {
	err, done := job.Result()
	if !done || s.Ctx.Err() != nil {
		return false, false
	}
	s.Tasks[0].Report(err)
	return true, err == nil
}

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

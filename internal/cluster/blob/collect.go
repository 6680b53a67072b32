package blob

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"time"

	"github.com/galestream/gale/internal/backoff"
	"github.com/galestream/gale/internal/cluster/consensus"
	"github.com/galestream/gale/internal/cluster/wait"
	"github.com/galestream/gale/internal/control"
)

// How long a blob is kept once nothing refers to it or uses it.
const (
	// unusedFor leaves time for the submit that may follow an upload.
	unusedFor = time.Hour
	// transientFor is for state and dead letters.
	transientFor = 2 * control.BlobGrace
	// supersededFor is for state that has been in a checkpoint. It is short, as every checkpoint supersedes some.
	supersededFor = 15 * time.Second

	collectEvery = 5 * time.Second
)

// Collect removes the blobs that nothing needs, until ctx ends. referenced reads the replicated state.
func (s *Service) Collect(ctx context.Context, referenced func() map[string]bool) {
	for backoff.SleepToBeat(ctx, collectEvery) {
		if err := s.collect(ctx, referenced, time.Now()); err != nil {
			s.log.Warn("cannot collect unused blobs", "error", err)
		}
	}
}

func (s *Service) collect(ctx context.Context, referenced func() map[string]bool, now time.Time) error {
	// Asking the leader is put off until there is something to collect.
	if len(s.store.unused(referenced(), now)) == 0 || !s.catchUp(ctx) {
		return nil
	}
	return s.store.collect(referenced(), now)
}

// catchUp reports whether this node has the latest state, without which it cannot tell what to collect.
func (s *Service) catchUp(ctx context.Context) bool {
	ok := wait.Within(ctx, answerLimit, s.group.Sync) == nil
	s.behind.Store(!ok)
	return ok
}

// checkCanCollect refuses new blobs while this node cannot collect old ones, since its disk would fill.
func (s *Service) checkCanCollect(ctx context.Context) error {
	if s.behind.Load() && !s.catchUp(ctx) {
		return fmt.Errorf("%w: %s takes no blobs until it hears from a leader", consensus.ErrNoQuorum, s.group.Self().Name)
	}
	return nil
}

// NoteCommit says that a topology has committed a checkpoint of these blobs.
func (s *Service) NoteCommit(topology string, names []string) {
	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	now := time.Now()
	s.store.uploads.checkpointEnded(topology, now)
	for _, name := range names {
		s.store.references[name] = reference{seen: now, checkpoint: true}
	}
}

// NoteAbort says that a topology has aborted a checkpoint.
func (s *Service) NoteAbort(topology string) { s.NoteCommit(topology, nil) }

// NoteEpochEnded says that the workers of a topology have no more use for what they have stored and not committed.
func (s *Service) NoteEpochEnded(topology string) {
	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	s.store.uploads.epochEnded(topology, time.Now())
}

func (s *store) noteUpload(name string, upload Upload, now time.Time) {
	if upload.Topology == "" {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.uploads.add(name, upload, now)
}

// reference is the last time that this node saw the state refer to a blob, and whether that was in a checkpoint.
type reference struct {
	seen       time.Time
	checkpoint bool
}

// expired needs the lock. pending says that the blob may be on its way into a checkpoint.
func (s *store) expired(name string, pending bool, now time.Time) bool {
	info, err := os.Stat(s.path(name))
	if err != nil || s.pins[name] > 0 {
		return false
	}
	last, referred := s.references[name]
	idle := min(now.Sub(info.ModTime()), now.Sub(last.seen))
	switch {
	case last.checkpoint:
		return idle > supersededFor
	case !isTransient(info):
		return idle > unusedFor
	case pending && !referred:
		return false
	}
	// A node that has just started has yet to hear which uploads go on.
	return min(idle, now.Sub(s.opened)) > transientFor
}

// unused lists the files that are not to be kept, and have not been used for long enough.
func (s *store) unused(keep map[string]bool, now time.Time) (names []string) {
	entries, _ := os.ReadDir(s.dir) // it is made with the first blob
	s.mu.Lock()
	for name := range keep {
		s.references[name] = reference{seen: now, checkpoint: s.references[name].checkpoint}
	}
	maps.DeleteFunc(s.references, func(name string, _ reference) bool { return !keep[name] && !s.has(name) })
	pending := s.uploads.pending(now)
	s.mu.Unlock()
	for _, entry := range entries {
		s.mu.Lock()
		if name := entry.Name(); !keep[name] && s.expired(name, pending[name], now) {
			names = append(names, name)
		}
		s.mu.Unlock()
	}
	return names
}

// collect removes the unused files.
func (s *store) collect(keep map[string]bool, now time.Time) (err error) {
	for _, name := range s.unused(keep, now) {
		s.mu.Lock()
		// It may have been touched or pinned meanwhile.
		if s.expired(name, false, now) {
			if removeErr := os.Remove(s.path(name)); !errors.Is(removeErr, fs.ErrNotExist) {
				err = errors.Join(err, removeErr)
			}
		}
		s.mu.Unlock()
	}
	return err
}

// Pin keeps this node's copies of blobs, which it need not have yet, from being collected until release is called.
func (s *Service) Pin(names ...string) (release func()) {
	s.store.pin(names, 1)
	return func() { s.store.pin(names, -1) }
}

func (s *store) pin(names []string, by int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range names {
		s.pins[name] += by
		if s.pins[name] == 0 {
			delete(s.pins, name)
		}
	}
}

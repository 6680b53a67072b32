package blob

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"slices"
	"time"

	"github.com/galestream/gale/internal/cluster/consensus"
)

// Once a majority has a blob, the other voters have lateCopyLimit to take theirs, so that whichever survives is
// likely to have the very last checkpoint. Only so many blobs at a time wait for a slow one.
const (
	lateCopyLimit = 3 * time.Second
	maxLateCopies = 32
)

// Hold stores a blob on this node alone, for a Spread that may follow.
func (s *Service) Hold(content io.Reader) (name string, err error) {
	if err := s.admit(s.life); err != nil {
		return "", err
	}
	return s.store.put(content, "", lastingMode)
}

// Put stores a blob on this node and on a majority of the voters. It is kept for an hour after its last use.
func (s *Service) Put(ctx context.Context, content io.Reader) (name string, err error) {
	return s.put(ctx, content, lastingMode, Upload{})
}

// PutTransient is like Put, for state and dead letters. Every node collects its copy about a minute after
// nothing refers to it, and not within control.BlobGrace.
func (s *Service) PutTransient(ctx context.Context, content io.Reader) (name string, err error) {
	return s.put(ctx, content, transientMode, Upload{})
}

// PutUpload is like PutTransient, and also keeps the blob while the checkpoint that it is for may yet be committed.
func (s *Service) PutUpload(ctx context.Context, content io.Reader, upload Upload) (name string, err error) {
	return s.put(ctx, content, transientMode, upload)
}

func (s *Service) put(ctx context.Context, content io.Reader, mode fs.FileMode, upload Upload) (string, error) {
	if err := s.admit(ctx); err != nil {
		return "", err
	}
	name, err := s.store.put(content, "", mode)
	if err != nil {
		return "", err
	}
	s.store.noteUpload(name, upload, time.Now())
	return name, s.spread(ctx, name, upload)
}

// Spread makes sure that a majority of the voters have a blob that this node has. Its error wraps
// consensus.ErrNoQuorum if too few took it. Any that miss it get it by repair, once something refers to it.
func (s *Service) Spread(ctx context.Context, name string) error {
	return s.spread(ctx, name, Upload{})
}

func (s *Service) spread(ctx context.Context, name string, upload Upload) error {
	voters := s.voters()
	copying, cancel := context.WithCancel(s.life)
	defer context.AfterFunc(ctx, cancel)()
	results := make(chan error, len(voters))
	for _, m := range voters {
		go func() { results <- s.transfer(func() error { return s.give(copying, m, name, upload) }) }()
	}
	var failures error
	holders := 0
	for waiting := len(voters); waiting > 0; waiting-- {
		if err := <-results; err != nil {
			failures = errors.Join(failures, err)
			continue
		}
		holders++
		if holders > len(voters)/2 {
			s.awaitLate(results, waiting-1, cancel)
			return nil
		}
	}
	cancel()
	return errors.Join(fmt.Errorf("%w: too few of the %d voters could store a copy", consensus.ErrNoQuorum, len(voters)), failures)
}

// awaitLate lets the remaining copies go on for a while, and returns at once.
func (s *Service) awaitLate(results <-chan error, remaining int, cancel context.CancelFunc) {
	select {
	case s.lateCopies <- struct{}{}:
	default:
		cancel()
		return
	}
	limit := time.AfterFunc(lateCopyLimit, cancel)
	go func() {
		for range remaining {
			if err := <-results; err != nil {
				s.log.Debug("a voter missed a blob, and will get it by repair", "error", err)
			}
		}
		limit.Stop()
		cancel()
		<-s.lateCopies
	}()
}

func (s *Service) voters() []consensus.Member {
	return slices.DeleteFunc(s.group.Members(), func(m consensus.Member) bool { return !m.Voter })
}

// Evacuate makes sure that a blob will not miss a node that is leaving: it gives a copy to every live member
// that stays, since any of them may get that node's vote. A blob that is already missing is no obstacle.
func (s *Service) Evacuate(ctx context.Context, name string, stays func(id string) bool) error {
	if _, err := s.Path(ctx, name); errors.Is(err, ErrMissing) {
		return nil
	} else if err != nil {
		return err
	}
	for _, m := range s.group.Members() {
		if !m.Joined || !m.Alive || !stays(m.ID) {
			continue
		}
		if err := s.give(ctx, m, name, Upload{}); err != nil {
			return fmt.Errorf("copy blob %.12s: %w", name, err)
		}
	}
	return nil
}

func (s *Service) give(ctx context.Context, m consensus.Member, name string, upload Upload) error {
	if m.ID == s.group.Self().ID {
		return nil
	}
	mode := s.store.mode(name)
	err := s.call(ctx, m, request{method: http.MethodHead, name: name, header: describe(http.Header{}, mode, upload)})
	if !errors.Is(err, errNoCopy) {
		return err
	}
	f, err := os.Open(s.store.path(name))
	if err != nil {
		return err
	}
	defer f.Close()
	return s.call(ctx, m, request{method: http.MethodPut, name: name, header: describe(http.Header{}, mode, Upload{}), body: f})
}

package blob

import (
	"bytes"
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
	"github.com/galestream/gale/internal/control"
)

// Once a majority has a blob, the other voters have lateCopyLimit to take theirs, so that whichever survives is
// likely to have the very last checkpoint. Only so many blobs at a time wait for a slow one.
const (
	lateCopyLimit = 3 * time.Second
	maxLateCopies = 32
)

// Hold stores a blob on this node only. Spread can then copy it to the others.
func (s *Service) Hold(content io.Reader) (name string, err error) {
	if err := s.checkCanCollect(s.lifetime); err != nil {
		return "", err
	}
	return s.store.put(content, "", lastingMode)
}

// Put stores a blob on this node and on a majority of the voters. It is kept for an hour after its last use.
func (s *Service) Put(ctx context.Context, content io.Reader) (name string, err error) {
	return s.put(ctx, content, lastingMode, Upload{})
}

// PutUpload is like Put, for state and dead letters. Every node collects its copy about a minute after nothing refers to it,
// and not within control.BlobGrace. If upload names a topology, the blob is also kept while the checkpoint that it is for
// may yet be committed.
func (s *Service) PutUpload(ctx context.Context, content io.Reader, upload Upload) (name string, err error) {
	return s.put(ctx, content, transientMode, upload)
}

// PutLetters stores a batch of dead letters, as PutUpload does. origin is as in control.EncodeLetters.
func (s *Service) PutLetters(ctx context.Context, origin string, kind control.LetterKind, letters []control.Letter) (control.LetterBatch, error) {
	data, err := control.EncodeLetters(origin, letters)
	if err != nil {
		return control.LetterBatch{}, err
	}
	name, err := s.PutUpload(ctx, bytes.NewReader(data), Upload{})
	batch := control.BatchOf(name, kind.Source, letters)
	batch.AtBolt, batch.Bytes = kind.AtBolt, int64(len(data))
	return batch, err
}

func (s *Service) put(ctx context.Context, content io.Reader, mode fs.FileMode, upload Upload) (string, error) {
	if err := s.checkCanCollect(ctx); err != nil {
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
	copying, cancel := context.WithCancel(s.lifetime)
	defer context.AfterFunc(ctx, cancel)()
	results := make(chan error, len(voters))
	for _, m := range voters {
		go func() { results <- s.transfer(func() error { return s.copyTo(copying, m, name, upload) }) }()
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

// Evacuate prepares for the removal of a node. It copies a blob to every live member that stays, since any of them may get
// that node's vote. A blob that is already missing is not an error.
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
		if err := s.copyTo(ctx, m, name, Upload{}); err != nil {
			return fmt.Errorf("copy blob %.12s: %w", name, err)
		}
	}
	return nil
}

func (s *Service) copyTo(ctx context.Context, m consensus.Member, name string, upload Upload) error {
	if m.ID == s.group.Self().ID {
		return nil
	}
	mode := s.store.mode(name)
	err := s.call(ctx, m, request{method: http.MethodHead, name: name, header: setBlobHeader(http.Header{}, mode, upload)})
	if !errors.Is(err, errNoCopy) {
		return err
	}
	f, err := os.Open(s.store.path(name))
	if err != nil {
		return err
	}
	defer f.Close()
	return s.call(ctx, m, request{method: http.MethodPut, name: name, header: setBlobHeader(http.Header{}, mode, Upload{}), body: f})
}

const confirmPath = "/blobs/confirm"

// held returns the names of the blobs that this node has, and postpones their collection.
func (s *Service) held(names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !namePattern.MatchString(name) || !s.store.touch(name) })
}

func (s *Service) heldBy(ctx context.Context, m consensus.Member, names []string) ([]string, error) {
	if m.ID == s.group.Self().ID {
		return s.held(names), nil
	}
	return consensus.CallJSON[[]string](ctx, s.group, m.Peer, confirmPath, names)
}

// Confirm makes sure that blobs which were Put some time ago are still on a majority of the voters, and will
// stay there until the state can refer to them.
func (s *Service) Confirm(ctx context.Context, names []string) error {
	voters := s.voters()
	asking, cancel := context.WithTimeout(ctx, answerLimit/2)
	defer cancel()
	answers := make(chan []string, len(voters))
	for i := 0; i < len(voters) && len(names) > 0; i++ {
		go func() {
			held, _ := s.heldBy(asking, voters[i], names) // a node that does not answer holds none
			answers <- held
		}()
	}
	copies, short := map[string]int{}, slices.Clone(names)
	for i := 0; i < len(voters) && len(short) > 0; i++ {
		for _, name := range <-answers {
			copies[name]++
		}
		short = slices.DeleteFunc(short, func(name string) bool { return copies[name] > len(voters)/2 })
	}
	for _, name := range short {
		if _, err := s.Path(ctx, name); err != nil {
			return err
		}
		if err := s.Spread(ctx, name); err != nil {
			return err
		}
	}
	return nil
}

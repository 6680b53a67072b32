package blob

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"time"

	"github.com/galestream/gale/internal/backoff"
	"github.com/galestream/gale/internal/cluster/consensus"
	"github.com/galestream/gale/internal/control"
)

// Why Path found no copy. Each rests only on what nodes have said, never on a timeout or a cancellation.
var (
	// ErrMissing means that every member that is up, a majority of the voters among them, has said that it has none.
	ErrMissing = errors.New("no node that is up has a good copy")
	// ErrLost is an ErrMissing too. It means that every member, with none down, has said so.
	ErrLost error = lostError{}
)

type lostError struct{}

func (lostError) Error() string { return "no node has a good copy" }
func (lostError) Unwrap() error { return ErrMissing }

// unansweredError is the error of a search that some node did not answer. To callers it is like a lack of quorum,
// in that a later try, or another node, may do better.
type unansweredError struct{ cause error }

func (u unansweredError) Error() string {
	return fmt.Sprintf("a node that may have it gave no copy (%v); try again", u.cause)
}
func (unansweredError) Unwrap() error { return consensus.ErrNoQuorum }

// stallLimit is how long a fetch may get nothing. All who want the blob wait for that one fetch.
const stallLimit = 3 * time.Second

// Path returns the file that holds a blob, fetching it if this node has no good copy. The fetch goes on if ctx
// ends, for whoever else waits or asks next.
func (s *Service) Path(ctx context.Context, name string) (string, error) {
	if !namePattern.MatchString(name) {
		return "", fmt.Errorf("%.80q is not a SHA-256: %w", name, ErrLost)
	}
	fetched := s.fetches.DoChan(name, func() (any, error) {
		return nil, s.transfer(func() error { return s.fetch(s.lifetime, name) })
	})
	select {
	case result := <-fetched:
		if result.Err != nil {
			return "", fmt.Errorf("blob %.12s: %w", name, result.Err)
		}
		return s.store.path(name), nil
	case <-ctx.Done():
		return "", fmt.Errorf("blob %.12s: %w", name, ctx.Err())
	}
}

// Letters reads a batch of dead letters.
func (s *Service) Letters(ctx context.Context, batch control.LetterBatch) ([]control.Letter, error) {
	data, err := s.Read(ctx, batch.Blob)
	if err != nil {
		return nil, err
	}
	letters, err := control.DecodeLetters(data)
	return batch.Remaining(letters), err
}

// Read returns the content of a blob, which it fetches as Path does.
func (s *Service) Read(ctx context.Context, name string) ([]byte, error) {
	path, err := s.Path(ctx, name)
	if err != nil {
		return nil, err
	}
	return os.ReadFile(path)
}

// Size returns the size of a blob, which it fetches as Path does.
func (s *Service) Size(ctx context.Context, name string) (int64, error) {
	path, err := s.Path(ctx, name)
	if err != nil {
		return 0, err
	}
	info, err := os.Stat(path)
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

// Gather fetches those of the blobs that this node lacks. Unlike Path, it does not read the others through.
func (s *Service) Gather(ctx context.Context, names []string) error {
	for _, name := range names {
		if s.store.has(name) {
			continue
		}
		if _, err := s.Path(ctx, name); err != nil {
			return err
		}
	}
	return nil
}

func (s *Service) fetch(ctx context.Context, name string) error {
	own := s.store.verify(name)
	if own == nil {
		return nil
	}
	var noAnswer, down error
	voters, votersWithout := 0, 0
	for _, m := range s.group.Members() {
		err := own
		if m.Voter {
			voters++
		}
		if m.ID != s.group.Self().ID {
			if !m.Alive {
				down = fmt.Errorf("%s is down", m.Name)
				continue
			}
			err = s.fetchFrom(ctx, m, name)
		}
		switch {
		case err == nil || errors.Is(err, ErrNoRoom):
			return err
		case !errors.Is(err, errNoCopy):
			noAnswer = err
		case m.Voter:
			votersWithout++
		}
	}
	switch {
	case s.store.has(name) && s.store.verify(name) == nil:
		return nil // It was given to this node meanwhile.
	case noAnswer != nil || votersWithout <= voters/2:
		return unansweredError{cmp.Or(noAnswer, down, errors.New("this node does not know the others yet"))}
	case down != nil:
		return ErrMissing
	}
	return ErrLost
}

func (s *Service) fetchFrom(ctx context.Context, m consensus.Member, name string) error {
	flowing, guard := unlessStalled(ctx, stallLimit)
	defer guard.stop()
	err := s.call(flowing, m, request{method: http.MethodGet, name: name, use: func(resp *http.Response) error {
		_, err := s.store.put(guard.watch(resp.Body), name, modeIn(resp.Header))
		return err
	}})
	if !errors.Is(err, errNoCopy) {
		return err
	}
	// A node that is starting answers 404 to everything, so a 404 counts only if its store confirms that it has no copy.
	asking, cancel := context.WithTimeout(ctx, answerLimit)
	defer cancel()
	switch held, err := s.heldBy(asking, m, []string{name}); {
	case err != nil:
		return fmt.Errorf("%s: %w", m.Name, err)
	case len(held) > 0:
		return fmt.Errorf("%s has only just got it", m.Name)
	}
	return errNoCopy
}

const (
	repairEvery = 2 * time.Second
	checkEvery  = 10 * time.Minute
)

// Repair has a voter fetch the referenced blobs that it lacks, until ctx ends. It reads its copies through
// every ten minutes, to find the damaged ones.
func (s *Service) Repair(ctx context.Context, referenced func() map[string]bool) {
	nextCheck, verified := time.Now().Add(checkEvery), map[string]bool{}
	for failures := 0; backoff.SleepToBeat(ctx, backoff.Delay(failures, repairEvery, 30*time.Second)); {
		if err := s.repair(ctx, referenced, verified); err != nil && ctx.Err() == nil {
			failures++
			if failures == 1 {
				s.log.Warn("cannot repair the blob store yet", "error", err)
			}
		} else {
			failures = 0
		}
		if now := time.Now(); now.After(nextCheck) {
			nextCheck = now.Add(checkEvery)
			clear(verified)
		}
	}
}

func (s *Service) repair(ctx context.Context, referenced func() map[string]bool, verified map[string]bool) (failure error) {
	if !s.group.Self().Voter {
		return nil
	}
	names := referenced()
	maps.DeleteFunc(verified, func(name string, _ bool) bool { return !names[name] })
	for name := range names {
		if !verified[name] || !s.store.has(name) {
			_, err := s.Path(ctx, name)
			verified[name] = err == nil
			failure = cmp.Or(failure, err)
		}
	}
	return failure
}

var errStalled = errors.New("the transfer has stalled")

// stallGuard ends a transfer whose other end has gone silent, however long a healthy one may take.
type stallGuard struct {
	limit   time.Duration
	timer   *time.Timer
	cancel  context.CancelCauseFunc
	content io.Reader
}

// unlessStalled returns a context that ends if the content does not begin within limit, or a read of it takes longer.
func unlessStalled(ctx context.Context, limit time.Duration) (context.Context, *stallGuard) {
	ctx, cancel := context.WithCancelCause(ctx)
	return ctx, &stallGuard{limit: limit, cancel: cancel, timer: time.AfterFunc(limit, func() { cancel(errStalled) })}
}

func (g *stallGuard) watch(content io.Reader) io.Reader {
	g.content = content
	return g
}

func (g *stallGuard) Read(p []byte) (int, error) {
	g.timer.Reset(g.limit)
	defer g.timer.Stop()
	return g.content.Read(p)
}

func (g *stallGuard) stop() {
	g.timer.Stop()
	g.cancel(nil)
}

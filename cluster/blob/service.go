package blob

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/galestream/gale/cluster/consensus"
	"github.com/galestream/gale/internal/backoff"
	"golang.org/x/sync/singleflight"
)

const (
	// transferLimit bounds one copy between nodes, and answerLimit the wait for a node to say whether it has a blob.
	transferLimit = 5 * time.Minute
	answerLimit   = 2 * time.Second
	// stallLimit is how long a fetch may get nothing. All who want the blob wait for that one fetch.
	stallLimit   = 3 * time.Second
	repairEvery  = 2 * time.Second
	collectEvery = 10 * time.Minute
	// unusedFor is how long a blob that nothing refers to is kept, for the submit that may follow its upload.
	unusedFor = time.Hour
	// Checkpoints leave blobs behind every second, so one of theirs goes sooner once it has been used.
	collectStateEvery = 5 * time.Second
	stateUnusedFor    = 15 * time.Second
)

// Service is one node's part in the cluster's blob store.
type Service struct {
	store   *store
	group   *consensus.Group
	log     *slog.Logger
	fetches singleflight.Group
}

// New opens the store in a node's data directory, and serves it on the group's peer port.
func New(dataDir string, group *consensus.Group, log *slog.Logger) *Service {
	s := &Service{store: &store{dir: storeDir(dataDir), log: log, used: map[string]bool{}}, group: group, log: log}
	group.HandleNodes("GET /blobs/{name}", http.HandlerFunc(s.serve))
	group.HandleNodes("PUT /blobs/{name}", http.HandlerFunc(s.receive))
	group.HandleNodes("POST "+confirmPath, http.HandlerFunc(s.serveConfirm))
	return s
}

func (s *Service) serve(w http.ResponseWriter, r *http.Request) {
	name := r.PathValue("name")
	if !s.store.verify(name) {
		http.NotFound(w, r)
		return
	}
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(transferLimit)) // without it, the server's own applies
	http.ServeFile(w, r, s.store.path(name))
}

func (s *Service) receive(w http.ResponseWriter, r *http.Request) {
	control, deadline := http.NewResponseController(w), time.Now().Add(transferLimit)
	_, _ = control.SetReadDeadline(deadline), control.SetWriteDeadline(deadline) // as above
	if _, err := s.store.put(r.Body, r.PathValue("name")); err != nil {
		// A sender hangs up on the last copies once a majority has the blob.
		if !errors.Is(err, io.ErrUnexpectedEOF) && r.Context().Err() == nil {
			s.log.Error("cannot store a blob", "error", err)
		}
		http.Error(w, err.Error(), http.StatusInsufficientStorage)
	}
}

// Hold stores a blob on this node alone, for a Spread that may follow.
func (s *Service) Hold(content io.Reader) (name string, err error) { return s.store.put(content, "") }

// Put stores a blob on this node and on a majority of the voters.
func (s *Service) Put(ctx context.Context, content io.Reader) (name string, err error) {
	if name, err = s.Hold(content); err != nil {
		return "", err
	}
	return name, s.Spread(ctx, name)
}

// Spread makes sure that a majority of the voters have a blob that this node has. Its error wraps
// consensus.ErrNoQuorum if too few took it. The rest get it by repair, once something refers to it.
func (s *Service) Spread(ctx context.Context, name string) error {
	ctx, cancel := context.WithCancel(ctx)
	var wg sync.WaitGroup
	defer wg.Wait()
	defer cancel()
	members := s.group.Members()
	results := make(chan error, len(members))
	voters := 0
	for _, m := range members {
		if m.Voter {
			voters++
			wg.Go(func() { results <- s.give(ctx, m, name) })
		}
	}
	var failures error
	for holders, asked := 0, 0; asked < voters; asked++ {
		if err := <-results; err != nil {
			failures = errors.Join(failures, err)
		} else if holders++; holders > voters/2 {
			return nil
		}
	}
	return errors.Join(fmt.Errorf("%w: too few of the %d voters could store a copy", consensus.ErrNoQuorum, voters), failures)
}

// Evacuate makes sure that a blob will not miss a node that is leaving: it gives a copy to every live member
// that stays, since any of them may get that node's vote. A blob that is already lost is no obstacle.
func (s *Service) Evacuate(ctx context.Context, name string, leaving consensus.Member, stays func(id string) bool) error {
	if _, err := s.Path(ctx, name); errors.Is(err, ErrMissing) && (!leaving.Alive || errors.Is(s.call(ctx, leaving, http.MethodHead, name, nil, nil), ErrMissing)) {
		return nil
	} else if err != nil {
		return err
	}
	for _, m := range s.group.Members() {
		if !m.Joined || !m.Alive || !stays(m.ID) {
			continue
		}
		if err := s.give(ctx, m, name); err != nil {
			return fmt.Errorf("copy blob %.12s: %w", name, err)
		}
	}
	return nil
}

func (s *Service) give(ctx context.Context, m consensus.Member, name string) error {
	if m.ID == s.group.Self().ID {
		return nil
	}
	err := s.call(ctx, m, http.MethodHead, name, nil, nil)
	if !errors.Is(err, ErrMissing) {
		return err
	}
	f, err := os.Open(s.store.path(name))
	if err != nil {
		return err
	}
	defer f.Close()
	return s.call(ctx, m, http.MethodPut, name, f, nil)
}

// call makes one request of a node, and passes the body of a good answer to use, which may be nil.
func (s *Service) call(ctx context.Context, m consensus.Member, method, name string, body io.Reader, use func(io.Reader) error) error {
	limit := transferLimit
	if method == http.MethodHead {
		limit = answerLimit
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, "https://"+m.Peer+"/blobs/"+name, body)
	if err != nil {
		return err
	}
	resp, err := s.group.PeerClient().Do(req)
	if err != nil {
		return fmt.Errorf("%s: %w", m.Name, err)
	}
	defer resp.Body.Close()
	switch {
	case resp.StatusCode == http.StatusNotFound:
		return ErrMissing
	case resp.StatusCode != http.StatusOK:
		text, _ := io.ReadAll(io.LimitReader(resp.Body, 512))
		return fmt.Errorf("%s: %s %s", m.Name, resp.Status, bytes.TrimSpace(text))
	case use != nil:
		return use(resp.Body)
	}
	return nil
}

// Path returns the file that holds a blob, fetching it if this node has no good copy.
func (s *Service) Path(ctx context.Context, name string) (string, error) {
	if !namePattern.MatchString(name) {
		return "", fmt.Errorf("%.80q is not a SHA-256: %w", name, ErrMissing)
	}
	_, err, _ := s.fetches.Do(name, func() (any, error) { return nil, s.fetch(ctx, name) })
	return s.store.path(name), err
}

func (s *Service) fetch(ctx context.Context, name string) error {
	if s.store.verify(name) {
		return nil
	}
	failure := fmt.Errorf("blob %.12s: %w", name, ErrMissing)
	for _, m := range s.group.Members() {
		if !m.Alive || m.ID == s.group.Self().ID || s.call(ctx, m, http.MethodHead, name, nil, nil) != nil {
			continue
		}
		flowing, guard := unlessStalled(ctx, stallLimit)
		err := s.call(flowing, m, http.MethodGet, name, nil, func(content io.Reader) error {
			_, err := s.store.put(guard.watch(content), name)
			return err
		})
		guard.stop()
		if err == nil {
			return nil
		}
		failure = fmt.Errorf("fetch blob %.12s: %w", name, err)
	}
	return failure
}

// Keep has a voter fetch the referenced blobs that it lacks, and every node collect those that nothing
// refers to, until ctx ends. A voter reads its copies through every ten minutes, to find the
// damaged ones. referenced reads the replicated state.
func (s *Service) Keep(ctx context.Context, referenced func() map[string]bool) {
	nextCollection, nextCheck, verified := time.Now(), time.Now().Add(collectEvery), map[string]bool{}
	for failures := 0; backoff.SleepToBeat(ctx, backoff.Delay(failures, repairEvery, 30*time.Second)); {
		if err := s.repair(ctx, referenced, verified); err != nil && ctx.Err() == nil {
			if failures++; failures == 1 {
				s.log.Warn("cannot repair the blob store yet", "error", err)
			}
		} else {
			failures = 0
		}
		now := time.Now()
		if now.After(nextCheck) {
			nextCheck = now.Add(collectEvery)
			clear(verified)
		}
		// Asking the leader is put off until there is something to collect.
		if now.After(nextCollection) {
			if nextCollection = now.Add(collectStateEvery); len(s.store.unused(referenced(), now)) > 0 && s.fresh(ctx) {
				if err := s.store.collect(referenced(), now); err != nil {
					s.log.Warn("cannot collect unused blobs", "error", err)
				}
			}
		}
	}
}

func (s *Service) fresh(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, answerLimit)
	defer cancel()
	return s.group.Sync(ctx) == nil
}

func (s *Service) repair(ctx context.Context, referenced func() map[string]bool, verified map[string]bool) (failure error) {
	if !s.group.Self().Voter {
		return nil
	}
	for name := range referenced() {
		if !verified[name] || !s.store.has(name) {
			_, err := s.Path(ctx, name)
			verified[name], failure = err == nil, cmp.Or(failure, err)
		}
	}
	return failure
}

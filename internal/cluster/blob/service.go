package blob

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/galestream/gale/internal/cluster/consensus"
	"golang.org/x/sync/singleflight"
)

const (
	// transferLimit bounds one copy between nodes, and answerLimit the wait for a node to say whether it has a blob.
	transferLimit = 5 * time.Minute
	answerLimit   = 2 * time.Second
)

// These headers go with a blob that is transient. A node that knows none of them keeps it for longer.
const (
	transientHeader = "Gale-Transient"
	topologyHeader  = "Gale-Upload-Topology"
	layerHeader     = "Gale-Upload-Layer"
)

// Group is what the store needs of a consensus.Group.
type Group interface {
	Self() consensus.Member
	Members() []consensus.Member
	Sync(ctx context.Context) error
	HandleNodes(pattern string, handler http.Handler)
	PeerClient() *http.Client
	Call(ctx context.Context, peer, path string, body []byte) ([]byte, error)
}

// Service is one node's part in the cluster's blob store.
type Service struct {
	store   *store
	group   Group
	log     *slog.Logger
	fetches singleflight.Group
	// behind is set while there are blobs to collect, but no leader to confirm that they are unused.
	behind atomic.Bool
	// lateCopies has a token for each Spread that has returned while copies are still on their way.
	lateCopies chan struct{}

	// lifetime ends the transfers that outlast their callers. closing keeps Close from missing a transfer that is just
	// starting.
	lifetime  context.Context
	end       context.CancelFunc
	closing   sync.RWMutex
	transfers sync.WaitGroup
}

// New opens the store in a node's data directory, and serves it on the group's peer port. The caller closes it.
func New(dataDir string, group Group, log *slog.Logger) *Service {
	s := &Service{store: openStore(dataDir, log), group: group, log: log, lateCopies: make(chan struct{}, maxLateCopies)}
	s.lifetime, s.end = context.WithCancel(context.Background())
	group.HandleNodes("GET /blobs/{name}", http.HandlerFunc(s.serve))
	group.HandleNodes("PUT /blobs/{name}", http.HandlerFunc(s.receive))
	group.HandleNodes("POST "+confirmPath, consensus.HandleJSON(func(_ *http.Request, names []string) []string { return s.held(names) }))
	return s
}

// Close ends the transfers that are under way.
func (s *Service) Close() {
	s.closing.Lock()
	s.end()
	s.closing.Unlock()
	s.transfers.Wait()
}

// transfer runs f, which Close then waits for. Its error is context.Canceled if the service is closed.
func (s *Service) transfer(f func() error) error {
	s.closing.RLock()
	if err := s.lifetime.Err(); err != nil {
		s.closing.RUnlock()
		return err
	}
	s.transfers.Add(1)
	s.closing.RUnlock()
	defer s.transfers.Done()
	return f()
}

func setBlobHeader(h http.Header, mode fs.FileMode, upload Upload) http.Header {
	if mode == transientMode {
		h.Set(transientHeader, "1")
	}
	if upload.Topology != "" {
		h.Set(topologyHeader, upload.Topology)
		h.Set(layerHeader, upload.Layer)
	}
	return h
}

func modeIn(h http.Header) fs.FileMode {
	if h.Get(transientHeader) != "" {
		return transientMode
	}
	return lastingMode
}

func uploadIn(h http.Header) Upload {
	return Upload{Topology: h.Get(topologyHeader), Layer: h.Get(layerHeader)}
}

// ExtendDeadlines gives a request that carries a blob, and its reply, that long from now.
func ExtendDeadlines(w http.ResponseWriter, limit time.Duration) {
	control, deadline := http.NewResponseController(w), time.Now().Add(limit)
	_, _ = control.SetReadDeadline(deadline), control.SetWriteDeadline(deadline) // without them, the server's own apply
}

// serve answers a HEAD too, which comes before each copy.
func (s *Service) serve(w http.ResponseWriter, r *http.Request) {
	name := r.PathValue("name")
	if namePattern.MatchString(name) {
		s.store.noteUpload(name, uploadIn(r.Header), time.Now())
	}
	err := s.store.verify(name)
	switch {
	case errors.Is(err, errNoCopy):
		http.NotFound(w, r)
	case err != nil:
		http.Error(w, err.Error(), http.StatusInternalServerError)
	default:
		setBlobHeader(w.Header(), s.store.mode(name), Upload{})
		ExtendDeadlines(w, transferLimit)
		http.ServeFile(w, r, s.store.path(name))
	}
}

func (s *Service) receive(w http.ResponseWriter, r *http.Request) {
	ExtendDeadlines(w, transferLimit)
	if err := s.checkCanCollect(r.Context()); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	if _, err := s.store.put(r.Body, r.PathValue("name"), modeIn(r.Header)); err != nil {
		// A sender may hang up on the last copies once a majority has the blob.
		if !errors.Is(err, io.ErrUnexpectedEOF) && r.Context().Err() == nil {
			s.log.Error("cannot store a blob", "error", err)
		}
		http.Error(w, err.Error(), http.StatusInsufficientStorage)
	}
}

// request is one call to another node about a blob.
type request struct {
	method, name string
	header       http.Header
	body         io.Reader
	// use, if set, is given a good answer.
	use func(*http.Response) error
}

// call makes a request of a node. Its error is errNoCopy only if the node says so.
func (s *Service) call(ctx context.Context, m consensus.Member, r request) error {
	limit := transferLimit
	if r.method == http.MethodHead {
		limit = answerLimit
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, r.method, "https://"+m.Peer+"/blobs/"+r.name, r.body)
	if err != nil {
		return err
	}
	if r.header != nil {
		req.Header = r.header
	}
	resp, err := s.group.PeerClient().Do(req)
	if err != nil {
		return fmt.Errorf("%s: %w", m.Name, err)
	}
	defer resp.Body.Close()
	switch {
	case resp.StatusCode == http.StatusNotFound:
		return errNoCopy
	case resp.StatusCode != http.StatusOK:
		text, _ := io.ReadAll(io.LimitReader(resp.Body, 512))
		return fmt.Errorf("%s: %s %s", m.Name, resp.Status, bytes.TrimSpace(text))
	case r.use != nil:
		return r.use(resp)
	}
	return nil
}
